"""Writes a JAX function out as one C++ function, for a CPU's cores or a GPU's threads.

`interpreter` turns the jaxpr into a `graph`, `schedule` orders that into loops, `source` prints
them, `compilers` builds a library, and `call` has JAX call it. docs/kernel.md has the design.
"""
