"""Two teams of walkers and a ball."""
