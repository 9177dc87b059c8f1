"""The `kernel` backend: the engine's pipeline, written out as C++ or CUDA for one environment."""

from collections.abc import Callable
from typing import TypeVar

from mjxctrl.physics.backends.tuned import TunedBackend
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

    def _batch(self, lane_function: Callable[..., Result]) -> Callable[..., Result]:
        return in_threads(lane_function)
