"""Batching, devices and hints to XLA. They change no result, and know no physics."""
