"""Finds the constraint forces."""
