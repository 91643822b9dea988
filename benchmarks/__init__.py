"""jobd and its peers, measured on the same work in one run."""
