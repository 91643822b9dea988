"""A small shop, for trying jobd out. `make run` starts it."""
