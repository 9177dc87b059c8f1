"""What a rule for a primitive is given."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from mjxctrl.physics.transforms.codegen.arrays import Array, Place
from mjxctrl.physics.transforms.codegen.graph import Graph
from mjxctrl.physics.transforms.codegen.nodes import Shape, Value


class Equation(NamedTuple):
    graph: Graph
    name: str
    params: Mapping[str, Any]  # JAX's own, whose types differ from one primitive to the next.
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
