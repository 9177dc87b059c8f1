"""Bodies that an agent moves."""
