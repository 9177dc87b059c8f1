"""One file an agent, and what they share."""
