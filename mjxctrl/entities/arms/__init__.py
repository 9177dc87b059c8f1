"""Robot arms and hands."""
