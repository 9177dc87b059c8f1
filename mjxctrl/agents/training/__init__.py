"""The loop that every agent shares."""
