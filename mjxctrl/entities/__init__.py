"""Walkers, arenas and props, from which tasks are composed."""
