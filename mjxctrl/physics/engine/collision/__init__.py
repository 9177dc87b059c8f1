"""Collision detection: which pairs may touch, where they do, and packing those into slots."""
