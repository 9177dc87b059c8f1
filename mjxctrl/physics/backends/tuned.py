"""The `mjx` backend: the engine's pipeline, batched with the environment axis last."""

import functools
from collections.abc import Callable, Hashable
from typing import TypeVar

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jax.typing import ArrayLike
from mujoco import mjx

from mjxctrl.physics.backends import coverage, known_fields, operations
from mjxctrl.physics.backends.base import Backend
from mjxctrl.physics.backends.operations import Operation
from mjxctrl.physics.engine.collision.detection import Detector
from mjxctrl.physics.engine.model import Model
from mjxctrl.physics.engine.pipeline import Detectors
from mjxctrl.physics.engine.sensors import readings
from mjxctrl.physics.engine.types import State
from mjxctrl.physics.fields import OUTPUTS, POSES, Array, Between, Fields, HostFields
from mjxctrl.physics.model import conversion
from mjxctrl.physics.transforms import traces
from mjxctrl.physics.transforms.batching import in_lanes
from mjxctrl.physics.transforms.cores import across_cores
from mjxctrl.physics.transforms.lowering import Deferred
from mjxctrl.physics.transforms.meshes import as_constant

Result = TypeVar("Result")
Wanted = tuple[str, ...] | int
"""Some fields, or so many flags as "touching"."""

_LARGE = 32  # Past so many dofs, the matrices of a whole tile no longer fit in cache.
_ADVANCED = ("time", "qpos", "qvel", "act", "qacc_warmstart")


class TunedBackend(Backend):
    name = "mjx"

    def __init__(
        self, mj_model: mujoco.MjModel, contact_slots: int | None, extra_fields: tuple[str, ...]
    ):
        coverage.check_model(mj_model, tuned=True)
        super().__init__(mj_model, contact_slots, extra_fields)
        self._detector = Detector(mj_model, contact_slots)
        self._detector_between = functools.cache(
            functools.partial(Detector, mj_model, contact_slots)
        )
        watched = readings.watched_before_solving(mj_model)
        self._detectors = Detectors(
            self._detector, self._detector_between(watched) if watched else None
        )
        self._computed = (*OUTPUTS, *self.blank_extra_fields, "status", "most_contacts")
        self._stepped = (*_ADVANCED, *self._computed)
        coverage.warn_of_heightfields(mj_model, self._detector.pairs)
        self._batched = functools.cache(self._deferred)
        self._for_mjx_stages = functools.cache(self._make_mjx_model)

    @functools.cached_property
    def slots(self) -> int:
        return self._detector.slots

    def refusal_to_write(self, name: str) -> str | None:
        lacks = 'is a feature that this backend lacks. Use backend="mujoco"'
        return lacks if name in known_fields.LACKING else None

    def step(
        self,
        inputs: Fields,
        overrides: Fields,
        substeps: int,
        mask: ArrayLike | None = None,
        then_forward: bool = False,
    ) -> Fields:
        step = self._batched(
            operations.step, self._stepped, self._detectors, substeps, then_forward
        )
        return step(inputs, overrides, True if mask is None else mask)

    def forward(self, inputs: Fields, overrides: Fields, actuation: bool) -> Fields:
        forward = self._batched(operations.forward, self._computed, self._detectors)
        return forward(inputs, overrides, actuation)

    def kinematics(self, inputs: Fields, overrides: Fields) -> Fields:
        return self._batched(operations.poses, POSES)(inputs, overrides)

    def count_contacts(
        self, inputs: Fields, overrides: Fields, enough: int, between: Between | None
    ) -> Array:
        detector = self._detector_between((between,)) if between else self._detector
        if not detector.slots:
            return jnp.int32(0)
        count = self._batched(operations.count, ("ncon",), detector, enough)
        return count(inputs, overrides)["ncon"]

    def touching(
        self, inputs: Fields, overrides: Fields, pairs: tuple[Between, ...], in_gap: bool
    ) -> Array:
        touching = self._batched(
            operations.touching, len(pairs), self._detector_between(pairs), in_gap
        )
        return touching(inputs, overrides)["touching"]

    def parallel(self, function: Callable[..., Result]) -> Callable[..., Result]:
        return across_cores(function)

    def describe(self) -> dict[str, str]:
        slots, pairs = self._detector.slots, len(self._detector.pairs.first)
        ours = np.isin(self.mj_model.sensor_type, list(readings.OURS))
        return {
            "kinematics, inertia, bias forces": "mjxctrl",
            "tendons": "MJX",
            "passive forces, actuators": "mjxctrl",
            "collisions": f"mjxctrl, {pairs} pairs into {slots} slots" if slots else "none",
            "constraint solver, integrator": "mjxctrl",
            "sensors": f"{ours.sum()} by mjxctrl, {(~ours).sum()} by MJX",
        }

    def _deferred(self, operation: Operation, wanted: Wanted, *options: Hashable) -> Operation:
        """The operation for one environment, as a function of its fields and arrays."""
        function = self._in_lanes(operation, wanted, *options)
        on_batch = self._on_batch(operation, wanted, *options)
        return Deferred(function, self._examples(wanted), self._batch, mujoco.mjMAXVAL, on_batch)

    def _on_batch(self, operation: Operation, wanted: Wanted, *options: Hashable) -> Operation:
        key = repr((self._identity, operation.__name__, wanted, options))
        return self._batch(self._in_lanes(operation, wanted, *options), key)

    def _in_lanes(self, operation: Operation, wanted: Wanted, *options: Hashable) -> Operation:
        @jax.default_matmul_precision("highest")
        def run(inputs: Fields, overrides: Fields, *arrays: Array) -> Fields:
            mjx_model = functools.partial(self._for_mjx_stages, jnp.result_type(float))
            m = Model.of(self.mj_model, overrides, mjx_model, self.extra_fields)
            results = operation(m, State(**inputs), *options, *arrays)
            return {name: results[name] for name in self._examples(wanted)}

        return run

    def _examples(self, wanted: Wanted) -> HostFields:
        if isinstance(wanted, int):
            return {"touching": np.zeros(wanted, bool)}
        return self.examples(wanted)

    def _batch(
        self, lane_function: Callable[..., Result], key: str | None = None
    ) -> Callable[..., Result]:
        """With a `key` that stands for the function, its trace may be kept on disk."""
        return traces.exported(in_lanes(lane_function, is_large=self.mj_model.nv > _LARGE), key)

    def _make_mjx_model(self, precision: np.dtype) -> mjx.Model:
        return as_constant(lambda: conversion.mjx_model_for_stages(self.mj_model))
