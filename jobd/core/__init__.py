"""Records and policy. Nothing here does I/O, and whatever needs the time takes it as an argument."""
