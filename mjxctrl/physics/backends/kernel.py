"""The `kernel` backend: the engine's pipeline, written out as C++ or CUDA for one environment."""

import functools
from collections.abc import Callable, Hashable
from typing import TypeVar

import jax.numpy as jnp
import numpy as np

from mjxctrl.physics.backends import operations
from mjxctrl.physics.backends.operations import Operation
from mjxctrl.physics.backends.tuned import TunedBackend, Wanted
from mjxctrl.physics.fields import Array, Fields
from mjxctrl.physics.transforms.batching import in_threads
from mjxctrl.physics.transforms.subsets import Parallelism

Result = TypeVar("Result")


class KernelBackend(TunedBackend):
    name = "kernel"
    parallelism = Parallelism.THREADS

    def parallel(self, function: Callable[..., Result]) -> Callable[..., Result]:
        """A kernel shares its batch among the cores itself."""
        return function

    def describe(self) -> dict[str, str]:
        return super().describe() | {"all of them": "as one function of generated C++ or CUDA"}

    def _on_batch(self, operation: Operation, wanted: Wanted, *options: Hashable) -> Operation:
        """One kernel serves `forward` and every number of substeps, and so is built once."""
        if operation not in (operations.step, operations.forward):
            return super()._on_batch(operation, wanted, *options)
        counts = options[1:] if operation is operations.step else (0, True)

        def on_batch(inputs: Fields, overrides: Fields, mask: Array) -> Fields:
            repeated = (jnp.full(len(mask), np.asarray(x)) for x in counts)
            results = self._any_step(inputs, overrides, mask, *repeated)
            return {name: results[name] for name in self._examples(wanted)}

        return on_batch

    @functools.cached_property
    def _any_step(self) -> Operation:
        return super()._on_batch(operations.any_step, self._stepped, self._detectors)

    def _batch(
        self, lane_function: Callable[..., Result], key: str | None = None
    ) -> Callable[..., Result]:
        return in_threads(lane_function, key)
