"""A renderer in JAX. It casts a ray a pixel, and lights what it meets as MuJoCo's OpenGL does."""
