"""The geometry of contacts: for each pair of shapes, a function from two geoms to their points."""
