"""The `mjx` backend: the engine's pipeline, batched with the environment axis last."""

import dataclasses
import functools
from collections.abc import Callable, Hashable
from typing import TypeVar

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jax.typing import ArrayLike
from mujoco import mjx

from mjxctrl.physics.backends import coverage, known_fields
from mjxctrl.physics.backends.base import Backend
from mjxctrl.physics.engine import pipeline
from mjxctrl.physics.engine.collision.detection import Detector
from mjxctrl.physics.engine.mjx_stages import fields_of
from mjxctrl.physics.engine.model import Model
from mjxctrl.physics.engine.pipeline import Detectors
from mjxctrl.physics.engine.sensors import readings
from mjxctrl.physics.engine.smooth.kinematics import kinematics
from mjxctrl.physics.engine.types import Forces, Motion, State
from mjxctrl.physics.fields import OUTPUTS, POSES, Array, Between, Fields
from mjxctrl.physics.model import conversion
from mjxctrl.physics.transforms.batching import in_lanes
from mjxctrl.physics.transforms.cores import across_cores
from mjxctrl.physics.transforms.fusion import one_kernel
from mjxctrl.physics.transforms.lowering import Deferred
from mjxctrl.physics.transforms.meshes import as_constant
from mjxctrl.timestep import Status

Result = TypeVar("Result")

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
        coverage.warn_of_heightfields(mj_model, self._detector.pairs)
        self._batched = functools.cache(self._in_lanes)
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
            _step, (*_ADVANCED, *self._computed), self._detectors, substeps, then_forward
        )
        return step(inputs, overrides, True if mask is None else mask)

    def forward(self, inputs: Fields, overrides: Fields, actuation: bool) -> Fields:
        forward = self._batched(_forward, self._computed, self._detectors)
        return forward(inputs, overrides, actuation)

    def kinematics(self, inputs: Fields, overrides: Fields) -> Fields:
        return self._batched(_kinematics, POSES)(inputs, overrides)

    def count_contacts(
        self, inputs: Fields, overrides: Fields, enough: int, between: Between | None
    ) -> Array:
        detector = self._detector_between((between,)) if between else self._detector
        if not detector.slots:
            return jnp.int32(0)
        return self._batched(_count, ("ncon",), detector, enough)(inputs, overrides)["ncon"]

    def touching(
        self, inputs: Fields, overrides: Fields, pairs: tuple[Between, ...], in_gap: bool
    ) -> Array:
        touching = self._batched(_touching, len(pairs), self._detector_between(pairs), in_gap)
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

    def _in_lanes(
        self, operation: Callable[..., Fields], wanted: tuple[str, ...] | int, *options: Hashable
    ) -> Callable[..., Fields]:
        """`operation(m, state, *options, *arrays)`, for one environment.

        It gives the `wanted` fields, or so many flags as "touching".
        """
        examples = (
            {"touching": np.zeros(wanted, bool)}
            if isinstance(wanted, int)
            else self.examples(wanted)
        )

        @jax.default_matmul_precision("highest")
        def run(inputs: Fields, overrides: Fields, *arrays: Array) -> Fields:
            mjx_model = functools.partial(self._for_mjx_stages, jnp.result_type(float))
            m = Model.of(self.mj_model, overrides, mjx_model, self.extra_fields)
            results = operation(m, State(**inputs), *options, *arrays)
            return {name: results[name] for name in examples}

        return Deferred(run, examples, self._batch, mujoco.mjMAXVAL)

    def _batch(self, lane_function: Callable[..., Result]) -> Callable[..., Result]:
        return in_lanes(lane_function, is_large=self.mj_model.nv > _LARGE)

    def _make_mjx_model(self, precision: np.dtype) -> mjx.Model:
        return as_constant(lambda: conversion.mjx_model_for_stages(self.mj_model))


def _step(
    m: Model, state: State, detectors: Detectors, substeps: int, then_forward: bool, mask: Array
) -> Fields:
    return _fields(detectors, *pipeline.step(m, detectors, state, mask, substeps, then_forward))


def _forward(m: Model, state: State, detectors: Detectors, actuated: Array) -> Fields:
    return _fields(detectors, *pipeline.forward(m, detectors, state, actuated))


def _kinematics(m: Model, state: State) -> Fields:
    return fields_of((_poses(m, state),))


def _count(m: Model, state: State, detector: Detector, enough: int) -> Fields:
    return {"ncon": detector.count(m, _poses(m, state).geoms, enough)}


def _touching(m: Model, state: State, detector: Detector, in_gap: bool) -> Fields:
    if in_gap:
        m = dataclasses.replace(
            m, geom_margin=m.geom_margin + m.geom_gap, pair_margin=m.pair_margin + m.pair_gap
        )
    return {"touching": detector.touching(m, _poses(m, state).geoms)}


_poses = one_kernel(kinematics)


def _fields(detectors: Detectors, motion: Motion, forces: Forces) -> Fields:
    overflowed = forces.most_contacts > detectors.dynamics.slots
    status = jnp.where(overflowed, jnp.int32(Status.CONTACT_OVERFLOW), 0)
    counts = {"status": status, "most_contacts": forces.most_contacts}
    return fields_of((motion, forces)) | forces.extra | counts
