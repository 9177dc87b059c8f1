"""Where walkers move."""
