"""What the `mjx` and `kernel` backends ask of the engine, each as a function that gives fields."""

import dataclasses
from collections.abc import Callable

import jax.numpy as jnp

from mjxctrl.physics.engine import pipeline
from mjxctrl.physics.engine.collision.detection import Detector
from mjxctrl.physics.engine.mjx_stages import fields_of
from mjxctrl.physics.engine.model import Model
from mjxctrl.physics.engine.pipeline import Detectors
from mjxctrl.physics.engine.smooth.kinematics import kinematics
from mjxctrl.physics.engine.types import Forces, Motion, State
from mjxctrl.physics.fields import Array, Fields
from mjxctrl.physics.transforms.fusion import one_kernel
from mjxctrl.timestep import Status

Operation = Callable[..., Fields]
"""Takes the model, the state, options that are known while tracing, and then arrays."""


def step(
    m: Model, state: State, detectors: Detectors, substeps: int, then_forward: bool, mask: Array
) -> Fields:
    return _fields(detectors, *pipeline.step(m, detectors, state, mask, substeps, then_forward))


def any_step(
    m: Model, state: State, detectors: Detectors, mask: Array, substeps: Array, then_forward: Array
) -> Fields:
    """`step`, or with no substeps `forward`, as one program. All lanes take the same number."""
    counts = substeps[0], then_forward[0]
    return _fields(detectors, *pipeline.step(m, detectors, state, mask, *counts))


def forward(m: Model, state: State, detectors: Detectors, actuated: Array) -> Fields:
    return _fields(detectors, *pipeline.forward(m, detectors, state, actuated))


def poses(m: Model, state: State) -> Fields:
    return fields_of((_poses(m, state),))


def count(m: Model, state: State, detector: Detector, enough: int) -> Fields:
    return {"ncon": detector.count(m, _poses(m, state).geoms, enough)}


def touching(m: Model, state: State, detector: Detector, in_gap: bool) -> Fields:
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
