"""Access to fields by name and by element."""
