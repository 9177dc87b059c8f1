"""Tasks for any walker."""
