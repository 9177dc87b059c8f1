"""The dynamics without constraints."""
