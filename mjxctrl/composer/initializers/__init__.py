"""Pieces from which tasks draw their starts."""
