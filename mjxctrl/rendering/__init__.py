"""Images: from MuJoCo's OpenGL renderer, and from a ray caster in JAX."""
