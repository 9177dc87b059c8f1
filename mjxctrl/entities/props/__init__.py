"""Things to touch and to push."""
