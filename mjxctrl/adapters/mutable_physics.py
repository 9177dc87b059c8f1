"""A simulation changed in place, in NumPy, as dm_control's `Physics` is."""

from __future__ import annotations

import contextlib
import copy
import functools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Self, TypeAlias

import mujoco
import numpy as np
from numpy.typing import ArrayLike

from mjxctrl import mjcf
from mjxctrl.adapters.structs import Data, Model
from mjxctrl.errors import PhysicsError, UsageError, check_count
from mjxctrl.mjcf.elements import Element
from mjxctrl.mjcf.model import layout_of
from mjxctrl.physics.fields import INPUTS
from mjxctrl.physics.model import conversion
from mjxctrl.physics.model.index import Index
from mjxctrl.physics.views.mutable import MutableBinding, views
from mjxctrl.physics.views.named import Named
from mjxctrl.rendering.decorations import Decorations, RenderFlags, TextOverlay
from mjxctrl.rendering.renderer import Renderer

SceneCallback: TypeAlias = Callable[["MutablePhysics", mujoco.MjvScene], None]
_Pickled: TypeAlias = tuple[mujoco.MjData, bool, set[str], dict[str, object]]
_OWN = "model data named _index _is_stale _written _source _writable _renderer _warnings".split()  # noqa: SIM905


class MutablePhysics:
    """A `mujoco.MjModel` and its `mujoco.MjData`, with names.

    Attributes:
      named: `named.model` and `named.data`, such as `named.data.qpos["knee"] = 0.5`.
    """

    def __init__(self, model: mujoco.MjModel):
        self._load(model)
        self.after_reset()

    def _load(self, model: mujoco.MjModel) -> None:
        self.model, self.data = model, Data(model)
        self._index = index = Index(model)
        self._is_stale = False  # Since a write through `bind`.
        self._written: set[str] = set()
        # Kept alive, so that its elements can be bound.
        self._source: mjcf.Model | mujoco.MjSpec | None = None
        self.named = Named(views("model", model, index), views("data", self.data, index))
        self._writable = frozenset((*dir(self.named.model), *INPUTS))
        self._renderer = Renderer()
        self._warnings = self.data.warning.number

    @classmethod
    def from_xml_string(
        cls, xml_string: str | bytes, assets: Mapping[str, bytes] | None = None
    ) -> Self:
        return cls(Model.copy(mujoco.MjModel.from_xml_string(xml_string, assets)))

    @classmethod
    def from_xml_path(cls, file_path: str | os.PathLike[str]) -> Self:
        return cls(Model.copy(mujoco.MjModel.from_xml_path(os.fspath(file_path))))

    @classmethod
    def from_mjcf_model(cls, mjcf_model: mjcf.Model) -> Self:
        physics = cls(Model.copy(mjcf_model.compile()))
        keep_source(physics, mjcf_model)
        return physics

    def reload_from_xml_string(
        self, xml_string: str | bytes, assets: Mapping[str, bytes] | None = None
    ) -> None:
        """Replaces the model with a new one, at rest. If that does not compile, the old stays."""
        self._load(Model.copy(mujoco.MjModel.from_xml_string(xml_string, assets)))
        self.after_reset()

    def reload_from_xml_path(self, file_path: str | os.PathLike[str]) -> None:
        self._load(Model.copy(mujoco.MjModel.from_xml_path(os.fspath(file_path))))
        self.after_reset()

    def free(self) -> None:
        """Releases the OpenGL context. A later `render` makes another."""
        self._renderer = Renderer()

    def bind(self, elements: Element | Sequence[Element]) -> MutableBinding:
        """The model and data fields of an element, or of a list of them, as attributes.

        After a write such as `physics.bind(joint).qpos = 1`, the next read of a computed field
        through `bind` runs `forward` first.
        """
        selection = self._index.select(elements)
        return MutableBinding(selection, self._read_fresh, self._mark_stale, self._writable)

    def _read_fresh(self, name: str) -> np.ndarray:
        if self._is_stale and name not in self._writable:
            self.forward()
        return getattr(self.model if hasattr(self.model, name) else self.data, name)

    def _mark_stale(self, name: str) -> None:
        conversion.prepare_for_overrides(self.model, [name])
        self._written.add(name)
        self._is_stale = True

    def copy(self, share_model: bool = False) -> Self:
        """With `share_model`, an edit to either's model is one to both."""
        twin = object.__new__(type(self))
        twin._load(self.model if share_model else copy.copy(self.model))
        twin._continue(self.data, self._is_stale, self._written)
        twin._source, twin._index.layout = self._source, self._index.layout
        return twin

    def _continue(self, data: mujoco.MjData, is_stale: bool, written: set[str]) -> None:
        mujoco.mj_copyData(self.data, self.model, data)
        self._is_stale, self._written = is_stale, set(written)

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        memo[id(self)] = twin = self.copy()
        vars(twin).update(copy.deepcopy(self._added(), memo))
        return twin

    def __getstate__(self) -> _Pickled:
        """MuJoCo pickles the model with the data."""
        return self.data, self._is_stale, self._written, self._added()

    def __setstate__(self, state: _Pickled) -> None:
        data, is_stale, written, added = state
        self._load(Model.copy(data.model))
        self._continue(data, is_stale, written)
        vars(self).update(added)

    def _added(self) -> dict[str, object]:
        """The attributes of a user's subclass."""
        return {name: x for name, x in vars(self).items() if name not in _OWN}

    def reset(self, keyframe_id: int | None = None) -> None:
        """Back to the model's reference pose at rest, or to one of its keyframes."""
        if keyframe_id is None:
            mujoco.mj_resetData(self.model, self.data)
        elif not self.model.nkey:
            raise UsageError("The model has no keyframes. Call reset() with no argument.")
        else:
            check_count("keyframe_id", keyframe_id, 0, self.model.nkey - 1)
            mujoco.mj_resetDataKeyframe(self.model, self.data, keyframe_id)
        self.after_reset()

    def after_reset(self) -> None:
        """`forward`, with the actuators off."""
        with Model.disable(self.model, "actuation"):
            self.forward()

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
        self.data.timer[mujoco.mjtTimer.mjTIMER_STEP].number -= 1  # That was no step.
        self._raise_warnings()

    def enable_profiling(self) -> None:
        """Has nothing to do: MuJoCo's bindings always keep `data.timer`, in seconds."""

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
        camera_id: int | str | mujoco.MjvCamera = -1,
        depth: bool = False,
        segmentation: bool = False,
        scene_option: mujoco.MjvOption | None = None,
        *,
        overlays: Sequence[TextOverlay] = (),
        render_flag_overrides: RenderFlags | None = None,
        scene_callback: SceneCallback | None = None,
    ) -> np.ndarray:
        """An image, as from `Env.render`. Camera -1 is the free camera.

        `render_flag_overrides` switches effects for this image, as in `{"shadow": False}`.
        `scene_callback(physics, scene)` may edit the `mujoco.MjvScene` before it is drawn.
        """
        edit = functools.partial(scene_callback, self) if scene_callback else None
        picture = camera_id, height, width, depth, segmentation, scene_option
        decorations = Decorations(overlays, render_flag_overrides, edit)
        return self._renderer.render(self.model, self.data, *picture, decorations)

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
