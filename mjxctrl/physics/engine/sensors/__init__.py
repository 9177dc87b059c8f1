"""Computes `sensordata`."""
