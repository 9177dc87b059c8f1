"""What is worked out from an `MjModel` once, in NumPy."""
