"""What a rule for a primitive is given."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypedDict

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr

from mjxctrl.physics.transforms.codegen.arrays import Array, Place
from mjxctrl.physics.transforms.codegen.graph import Graph
from mjxctrl.physics.transforms.codegen.nodes import Shape, Value


class Params(TypedDict, total=False):
    """Those of JAX's primitives' parameters that the rules read. Each primitive has a few."""

    axis: int
    axes: Sequence[int]
    dimension: int
    dimensions: Sequence[int]
    dimension_numbers: tuple
    broadcast_dimensions: Sequence[int]
    permutation: Sequence[int]
    start_indices: Sequence[int]
    strides: Sequence[int] | None
    sizes: Sequence[int]
    slice_sizes: Shape
    padding_config: Sequence[tuple[int, int, int]]
    mode: jax.lax.GatherScatterMode
    fill_value: float
    update_jaxpr: Jaxpr | None
    num_keys: int
    exponent_bits: int
    mantissa_bits: int
    y: int
    rounding_method: jax.lax.RoundingMethod
    jaxpr: ClosedJaxpr
    call_jaxpr: ClosedJaxpr
    cond_jaxpr: ClosedJaxpr
    body_jaxpr: ClosedJaxpr
    branches: Sequence[ClosedJaxpr]
    jaxprs: Sequence[ClosedJaxpr]
    const_lengths: Sequence[int]
    cond_nconsts: int
    body_nconsts: int
    length: int
    reverse: bool


class Equation(NamedTuple):
    graph: Graph
    name: str
    params: Params
    shapes: list[Shape]  # Of the results.
    dtypes: list[np.dtype]

    @property
    def shape(self) -> Shape:
        return self.shapes[0]

    @property
    def dtype(self) -> np.dtype:
        return self.dtypes[0]

    def tabulate(self, element: Callable[[Place], Value], result: int = 0) -> Array:
        return Array.tabulate(self.graph, self.shapes[result], self.dtypes[result], element)


Rule = Callable[..., Array | list[Array]]
"""Takes an `Equation` and its operands."""
