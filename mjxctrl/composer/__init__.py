"""Tasks, and the environment that runs their episodes."""
