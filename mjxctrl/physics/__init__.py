"""The simulation: its state, names for its parts, and the engines that advance it."""
