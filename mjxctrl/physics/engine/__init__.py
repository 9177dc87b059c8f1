"""The engine of the `mjx` backend. `pipeline.py` has the whole step, and `types.py` its records.

Every array here has the environment axis last, so that each operation fills the lanes of a CPU's
vector unit or of a GPU's warp. That axis is written L in shapes, and is 1 for a model's constants.
"""
