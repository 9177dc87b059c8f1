"""Motion capture: its files, and what it records of a walker."""
