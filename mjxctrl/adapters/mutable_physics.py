"""A simulation changed in place, in NumPy, as dm_control's `Physics` is."""

from __future__ import annotations

import contextlib
import copy
import functools
import os
from collections.abc import Iterator, Mapping, Sequence

import mujoco
import numpy as np
from numpy.typing import ArrayLike

from mjxctrl import mjcf
from mjxctrl.errors import PhysicsError, UsageError
from mjxctrl.mjcf.elements import Element
from mjxctrl.mjcf.model import layout_of
from mjxctrl.physics.fields import INPUTS
from mjxctrl.physics.model import conversion
from mjxctrl.physics.model.index import Index
from mjxctrl.physics.views.mutable import MutableBinding, views
from mjxctrl.physics.views.named import Named
from mjxctrl.rendering.renderer import Renderer


class MutablePhysics:
    """A `mujoco.MjModel` and its `mujoco.MjData`, with names.

    Attributes:
      named: `named.model` and `named.data`, such as `named.data.qpos["knee"] = 0.5`.
    """

    def __init__(self, model: mujoco.MjModel):
        self.model, self.data = model, mujoco.MjData(model)
        self._index = index = Index(model)
        self._is_stale = False  # Since a write through `bind`.
        self._written: set[str] = set()
        self._source: mjcf.Model | mujoco.MjSpec | None = (
            None  # Kept alive, so that its elements can be bound.
        )
        self.named = Named(views("model", model, index), views("data", self.data, index))
        self._renderer = Renderer()
        self._warnings = self.data.warning.number
        self.after_reset()

    @classmethod
    def from_xml_string(
        cls, xml_string: str | bytes, assets: Mapping[str, bytes] | None = None
    ) -> MutablePhysics:
        return cls(mujoco.MjModel.from_xml_string(xml_string, assets))

    @classmethod
    def from_xml_path(cls, file_path: str | os.PathLike[str]) -> MutablePhysics:
        return cls(mujoco.MjModel.from_xml_path(os.fspath(file_path)))

    @classmethod
    def from_mjcf_model(cls, mjcf_model: mjcf.Model) -> MutablePhysics:
        physics = cls(mjcf_model.compile())
        keep_source(physics, mjcf_model)
        return physics

    def bind(self, elements: Element | Sequence[Element]) -> MutableBinding:
        """The model and data fields of an element, or of a list of them, as attributes.

        After a write such as `physics.bind(joint).qpos = 1`, the next read of a computed field
        through `bind` runs `forward` first.
        """
        selection = self._index.select(elements)
        return MutableBinding(selection, self._read_fresh, self._mark_stale, self._writable)

    @functools.cached_property
    def _writable(self) -> frozenset[str]:
        return conversion.array_fields(self.model) | set(INPUTS)

    def _read_fresh(self, name: str) -> np.ndarray:
        if self._is_stale and name not in self._writable:
            self.forward()
        return getattr(self.model if hasattr(self.model, name) else self.data, name)

    def _mark_stale(self, name: str) -> None:
        conversion.prepare_for_overrides(self.model, [name])
        self._written.add(name)
        self._is_stale = True

    def copy(self) -> MutablePhysics:
        twin = type(self)(copy.copy(self.model))
        twin._is_stale, twin._source = self._is_stale, self._source
        twin._index.layout = self._index.layout
        mujoco.mj_copyData(twin.data, twin.model, self.data)
        return twin

    def reset(self) -> None:
        """Back to the model's reference pose, at rest."""
        mujoco.mj_resetData(self.model, self.data)
        self.after_reset()

    def after_reset(self) -> None:
        """`forward`, with the actuators off."""
        flags = self.model.opt.disableflags
        self.model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_ACTUATION
        try:
            self.forward()
        finally:
            self.model.opt.disableflags = flags

    @contextlib.contextmanager
    def reset_context(self) -> Iterator[MutablePhysics]:
        """Resets, lets the block write a state, and then brings everything up to date with it."""
        self.reset()
        yield self
        self.after_reset()

    def forward(self) -> None:
        """Recomputes everything from the current state."""
        self._warnings[:], self._is_stale = 0, False
        mujoco.mj_forward(self.model, self.data)
        self._raise_warnings()

    def step(self, nstep: int = 1) -> None:
        """Advances `nstep` timesteps, leaving poses and velocities up to date."""
        self._warnings[:], self._is_stale = 0, False
        mujoco.mj_step(self.model, self.data, nstep)
        mujoco.mj_step1(self.model, self.data)
        self._raise_warnings()

    def set_control(self, control: ArrayLike) -> None:
        self.data.ctrl[:] = control

    def time(self) -> float:
        return self.data.time

    def timestep(self) -> float:
        return self.model.opt.timestep

    def position(self) -> np.ndarray:
        return self.data.qpos.copy()

    def velocity(self) -> np.ndarray:
        return self.data.qvel.copy()

    def activation(self) -> np.ndarray:
        return self.data.act.copy()

    def control(self) -> np.ndarray:
        return self.data.ctrl.copy()

    def get_state(self) -> np.ndarray:
        """`qpos`, `qvel` and `act`, joined."""
        return np.concatenate([self.data.qpos, self.data.qvel, self.data.act])

    state = get_state

    def set_state(self, physics_state: ArrayLike) -> None:
        """The inverse of `get_state`. `forward` or `reset_context` updates the rest."""
        data, values = self.data, np.asarray(physics_state)
        if values.shape != (expected := self.get_state().shape):
            raise UsageError(f"The state must have shape {expected}; got shape {values.shape}.")
        data.qpos, data.qvel, data.act = np.split(values, np.cumsum([self.model.nq, self.model.nv]))

    def render(
        self,
        height: int = 240,
        width: int = 320,
        camera_id: int | str = -1,
        depth: bool = False,
        segmentation: bool = False,
        scene_option: mujoco.MjvOption | None = None,
    ) -> np.ndarray:
        """An image, as from `Env.render`. Camera -1 is the free camera."""
        return self._renderer.render(
            self.model, self.data, camera_id, height, width, depth, segmentation, scene_option
        )

    def _raise_warnings(self) -> None:
        if self._warnings.any():
            kinds = np.flatnonzero(self._warnings).tolist()
            causes = [mujoco.mju_warningText(i, self.data.warning.lastinfo[i]) for i in kinds]
            raise PhysicsError(f"{' '.join(causes)} Reset before going on.")


def keep_source(physics: MutablePhysics, source: mjcf.Model | mujoco.MjSpec) -> None:
    """Tells it of the model that it was compiled from, so that its elements can be bound."""
    physics._source, physics._index.layout = source, layout_of(source)


def bound_fields(physics: MutablePhysics) -> set[str]:
    """Those that have been written through `bind`."""
    return physics._written
