"""One environment that keeps its own state, in a `MutablePhysics` that the user may edit."""

import abc
import copy
import functools
from collections.abc import Iterable

import jax
import mujoco
import numpy as np
from mujoco.batch import MODEL_FIELDS
from numpy.typing import ArrayLike

from mjxctrl import errors
from mjxctrl.adapters.mutable_physics import MutablePhysics, bound_fields, keep_source
from mjxctrl.adapters.programs import Programs, Result
from mjxctrl.adapters.seeds import seed_data
from mjxctrl.adapters.structs import Model
from mjxctrl.composer.env import FATAL
from mjxctrl.composer.environment import (
    Environment,
    check_action,
    compiled_task,
    direct_stepping,
    shared,
)
from mjxctrl.composer.observation.observer import Observation
from mjxctrl.composer.state import EpisodeSeed, State, next_episode
from mjxctrl.errors import PhysicsError, UsageError
from mjxctrl.forks import refuse_if_forked
from mjxctrl.physics import exchange
from mjxctrl.physics.backends.base import Backend
from mjxctrl.physics.fields import Fields
from mjxctrl.physics.model import conversion
from mjxctrl.physics.physics import memory_of, most_contacts, with_memory
from mjxctrl.timestep import Status, TimeStep


def describe(status: int) -> str:
    return ", ".join(str(flag.name) for flag in Status(int(status)))


def advise(backend: Backend, status: int, most: ArrayLike) -> str:
    """What to add to a warning of these flags, given the `most` contacts of some episodes."""
    if not status & Status.CONTACT_OVERFLOW:
        return ""
    return f" {backend.advice_on_overflow(int(np.max(np.asarray(most))))}"


class Stateful(abc.ABC):
    """A failed step raises `PhysicsError` and ends the episode. Other flags are warnings.

    Attributes:
      next_seed: What the next episode is drawn from.
    """

    _state: State | None = None

    def __init__(self, env: Environment, float64: bool, physics_class: type[MutablePhysics]):
        self.env, self._float64 = env, float64 or jax.config.values["jax_enable_x64"]
        self.physics = physics_class(Model.copy(self._unedited))
        self._adopt_physics()
        self.seed(None)
        self.needs_reset = True

    def seed(self, seed: int | None) -> None:
        self.next_seed = EpisodeSeed(seed_data(seed), np.int32(0))

    def reset(self) -> Result:
        self._prepare()
        model, drawn = self.physics.model, self._programs.episode_fields
        edits: Fields = {x: conversion.model_field(model, x) for x in self._edited() - drawn}
        with jax.enable_x64(self._float64):
            state, timestep = self._programs.restart(self.next_seed._replace(edits=edits))
            self.next_seed, self.needs_reset = jax.device_get(next_episode(state)), False
            self._report(state.status, state)
            exchange.load(state.physics, model, self.physics.data, drawn)
            return self._start(state, timestep)

    def step(self, action: ArrayLike) -> Result:
        self._prepare()
        action = np.asarray(action, float)
        check_action(action, self._programs.action_shape)
        self.needs_reset = True
        if not np.isfinite(action).all():
            raise PhysicsError(f"The action is not finite: {action}. Reset before going on.")
        with jax.enable_x64(self._float64):
            outcome = self._advance(action)
        self.needs_reset = bool(outcome.timestep.last())
        return outcome

    def observe(self, physics: MutablePhysics) -> Observation:
        """The task's own observations of any physics of its model, as part of this episode."""
        self._check(physics.model)
        with jax.enable_x64(self._float64):
            return self._programs.observe(physics, self._state)

    def reward(self, physics: MutablePhysics) -> np.ndarray:
        self._check(physics.model)
        with jax.enable_x64(self._float64):
            return np.asarray(self._programs.reward(physics, self._state))

    def add_ghost(self, scene: mujoco.MjvScene) -> None:
        if self._state is not None:
            with jax.enable_x64(self._float64):
                compiled_task(self.env).add_ghost(self._state.physics, self.physics.model, scene)

    def __getstate__(self) -> dict[str, object]:
        """In NumPy, since JAX would round its own float64 arrays as it unpickles them."""
        made_anew = ("_programs", "_backend", "_unedited", "_model")
        kept = {name: x for name, x in vars(self).items() if name not in made_anew}
        is_reloaded = self.physics.model is not self._model
        return kept | {"_state": jax.device_get(self._state), "is_reloaded": is_reloaded}

    def __setstate__(self, state: dict[str, object]) -> None:
        is_reloaded = state.pop("is_reloaded")
        vars(self).update(state, _model=None)
        if not is_reloaded:
            self._adopt_physics()

    @functools.cached_property
    def _programs(self) -> Programs:
        return shared(self.env, Programs, self._float64)

    @functools.cached_property
    def _backend(self) -> Backend:
        return compiled_task(self.env).backend

    @functools.cached_property
    def _unedited(self) -> mujoco.MjModel:
        model = self._backend.model_for(self._programs.episode_fields)
        conversion.prepare_for_overrides(model, self._programs.episode_fields)
        return model

    def _adopt_physics(self) -> None:
        self._model = self.physics.model
        keep_source(self.physics, compiled_task(self.env).source)

    def _prepare(self) -> None:
        """A model that the user has reloaded is then treated as an edited one."""
        refuse_if_forked()
        if self.physics.model is not self._model:
            self._check(self.physics.model)
            conversion.prepare_for_overrides(self.physics.model, self._programs.episode_fields)
            self._adopt_physics()

    def _check(self, model: mujoco.MjModel) -> None:
        refuse_if_forked()
        exchange.check_layout(self._backend, model, ["nsensordata"])
        for name in self._programs.episode_fields:
            if not self._fits(model, name):
                raise UsageError(
                    f"This model's {name} has another shape than the task's, which writes it for "
                    f"each episode. Keep the number of those elements."
                )

    def _fits(self, model: mujoco.MjModel, name: str) -> bool:
        """A reloaded model may have other numbers of lights or materials, for example."""
        return conversion.model_field(model, name).shape == self._backend.compiled(name).shape

    @abc.abstractmethod
    def _start(self, state: State, timestep: TimeStep) -> Result: ...

    @abc.abstractmethod
    def _advance(self, action: np.ndarray) -> Result: ...

    def _report(self, status: ArrayLike, state: State) -> None:
        flags = int(np.asarray(status))
        if flags & FATAL:
            raise PhysicsError(f"The simulation failed: {describe(flags)}. Reset before going on.")
        if flags:
            advice = advise(self._backend, flags, most_contacts(state.physics))
            errors.warn(f"The simulation raised {describe(flags)}.{advice}", RuntimeWarning)

    def _edited(self) -> set[str]:
        differing = self._differing(self._backend.overridable)
        return {x for x in differing if self._fits(self.physics.model, x)}

    def _differing(self, names: Iterable[str]) -> set[str]:
        now, then = self.physics.model, self._unedited
        return {
            x
            for x in names
            if not np.array_equal(conversion.model_field(now, x), conversion.model_field(then, x))
        }


class _InPlace(Stateful):
    """Steps the MjData itself, and calls JAX only to observe and reward: no host callback."""

    _steps = 0

    def _start(self, state: State, timestep: TimeStep) -> Result:
        self.physics.after_reset()
        self._steps = 0
        return self._programs.evaluate(self.physics, 0)

    def _advance(self, action: np.ndarray) -> Result:
        assert self._programs.direct
        self.physics.set_control(action.ravel())
        self.physics.step(self._programs.direct.substeps)
        self._steps += 1
        return self._programs.evaluate(self.physics, self._steps)


class _Mirrored(Stateful):
    """Steps the `Env`, and copies each state to the MjData and the user's edits back."""

    def _start(self, state: State, timestep: TimeStep) -> Result:
        self._state = state
        return jax.tree.map(np.array, Result(timestep, state.metrics))

    def _advance(self, action: np.ndarray) -> Result:
        assert self._state
        model, data, drawn = self.physics.model, self.physics.data, self._programs.episode_fields
        self._refuse_structural_edits(model)
        physics = exchange.from_mujoco(self._backend, model, data, self._edited() | drawn)
        physics = with_memory(
            physics.replace(status=self._state.status), memory_of(self._state.physics)
        )
        before = self._state.replace(physics=physics)
        self._state, timestep = self.env.step(before, action)
        self._report(self._state.status & ~before.status, self._state)
        exchange.load(self._state.physics, model, data, drawn)
        return jax.tree.map(np.array, Result(timestep, self._state.metrics))

    def _refuse_structural_edits(self, model: mujoco.MjModel) -> None:
        conversion.prepare_for_overrides(
            self._unedited, bound_fields(self.physics)
        )  # As `bind` did.
        changed = self._differing(
            self._backend.model_arrays & MODEL_FIELDS - self._backend.overridable
        )
        options = copy.copy(self._unedited.opt)
        options.gravity = model.opt.gravity
        if changed or model.opt != options:
            raise UsageError(
                f"An edit to model.{min(changed, default='opt')} cannot reach this environment. "
                f'Make it in the task\'s build(), or use backend="mujoco" without wrappers.'
            )


def make_stateful(
    env: Environment, *, float64: bool = False, physics_class: type[MutablePhysics] = MutablePhysics
) -> Stateful:
    return (_InPlace if direct_stepping(env) else _Mirrored)(env, float64, physics_class)
