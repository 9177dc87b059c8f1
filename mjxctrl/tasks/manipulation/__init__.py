"""The manipulation tasks: a Jaco arm at a table."""
