"""The Control Suite, one file a domain. Each defines `DOMAIN`. Angles in models are in degrees."""
