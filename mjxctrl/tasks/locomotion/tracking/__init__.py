"""Motion capture tracking."""
