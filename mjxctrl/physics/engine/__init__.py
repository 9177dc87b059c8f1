"""The stages of the tuned pipeline.

Every array here has the environment ("lane") axis last, written L in shapes, so that each operation
fills a CPU's vector unit or a GPU's warp. Model constants have a lane axis of length 1. A stage
takes the model `m` and the data `d`, and stores its results on `d` under MuJoCo's field names.
"""
