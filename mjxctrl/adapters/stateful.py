"""One environment that keeps its own state, in a `MutablePhysics` that the user may edit."""

import abc
import copy
import functools
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco.batch import MODEL_FIELDS
from numpy.typing import ArrayLike

from mjxctrl import errors
from mjxctrl.adapters.mutable_physics import MutablePhysics, bound_fields, keep_source
from mjxctrl.composer.env import FATAL
from mjxctrl.composer.environment import (
    DirectStepping,
    Environment,
    check_action,
    compiled_task,
    direct_stepping,
    restart,
)
from mjxctrl.composer.state import EpisodeSeed, State, next_episode
from mjxctrl.errors import PhysicsError, UsageError
from mjxctrl.physics import exchange
from mjxctrl.physics.backends.base import Backend
from mjxctrl.physics.fields import INPUTS, OUTPUTS, Array, Fields
from mjxctrl.physics.model import conversion
from mjxctrl.physics.physics import at_rest, memory_of, most_contacts, with_memory, with_overrides
from mjxctrl.timestep import Status, TimeStep


class Result(NamedTuple):
    """Of a reset or a step, in NumPy."""

    timestep: TimeStep
    metrics: Mapping[str, Array]


def seed_data(seed: int | None) -> np.ndarray:
    """What a state's episodes are drawn from. Without a seed, fresh entropy."""
    if seed is not None and not (isinstance(seed, int | np.integer) and seed >= 0):
        raise UsageError(f"A seed must be a whole number, 0 or more, or None; got {seed!r}.")
    return np.random.SeedSequence(seed).generate_state(2)


def describe(status: int) -> str:
    return ", ".join(str(flag.name) for flag in Status(int(status)))


def advise(backend: Backend, status: int, most: ArrayLike) -> str:
    """What to add to a warning of these flags, given the `most` contacts of some episodes."""
    if not status & Status.CONTACT_OVERFLOW:
        return ""
    return f" {backend.advice_on_overflow(int(np.max(np.asarray(most))))}"


class Stateful(abc.ABC):
    """A failed step raises `PhysicsError` and ends the episode. Other flags are warnings."""

    def __init__(self, env: Environment, float64: bool):
        compiled = compiled_task(env)
        self.env, self._backend = env, compiled.backend
        self._float64 = float64 or jax.config.values["jax_enable_x64"]
        with jax.enable_x64(self._float64):
            self._episode_fields = compiled.episode_fields
            self._action_shape = env.action_spec().shape
        model = self._backend.model_for(self._episode_fields)
        conversion.prepare_for_overrides(model, self._episode_fields)
        self.physics, self._unedited = MutablePhysics(model), copy.copy(model)
        keep_source(self.physics, compiled.source)
        self.seed(None)
        self.needs_reset = True
        self._restart = jax.jit(functools.partial(restart, env))

    def seed(self, seed: int | None) -> None:
        self._seed = EpisodeSeed(seed_data(seed), np.int32(0))

    def reset(self) -> Result:
        edited = self._edited() - self._episode_fields
        edits: Fields = {x: conversion.model_field(self.physics.model, x) for x in edited}
        with jax.enable_x64(self._float64):
            state, timestep = self._restart(self._seed._replace(edits=edits))
            self._seed, self.needs_reset = jax.device_get(next_episode(state)), False
            self._report(state.status, state)
            exchange.load(
                state.physics, self.physics.model, self.physics.data, self._episode_fields
            )
            return jax.tree.map(np.array, self._start(state, timestep))

    def step(self, action: ArrayLike) -> Result:
        action = np.asarray(action, float)
        check_action(action, self._action_shape)
        self.needs_reset = True
        if not np.isfinite(action).all():
            raise PhysicsError(f"The action is not finite: {action}. Reset before going on.")
        with jax.enable_x64(self._float64):
            outcome = jax.tree.map(np.array, self._advance(action))
        self.needs_reset = bool(outcome.timestep.last())
        return outcome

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
        return self._differing(self._backend.overridable)

    def _differing(self, names: Iterable[str]) -> set[str]:
        now, then = self.physics.model, self._unedited
        return {
            x
            for x in names
            if not np.array_equal(conversion.model_field(now, x), conversion.model_field(then, x))
        }


class _InPlace(Stateful):
    """Steps the MjData itself, and calls JAX only to observe and reward: no host callback."""

    def __init__(self, env: Environment, float64: bool, direct: DirectStepping):
        super().__init__(env, float64)
        self._direct = direct
        data, model = self.physics.data, self.physics.model
        views = {x: getattr(data, x) for x in INPUTS + OUTPUTS if x != "time"}
        views = {x: conversion.as_matrices(x, values) for x, values in views.items()}
        views |= {x: conversion.model_field(model, x) for x in self._backend.overridable}
        with jax.enable_x64(self._float64):
            self._views = _those_read(lambda views: self._evaluate(views, 0.0, 0), views)
        self._jitted_evaluate = jax.jit(self._evaluate)
        self._steps = 0

    def _start(self, state: State, timestep: TimeStep) -> Result:
        self.physics.after_reset()
        self._steps = 0
        return self._jitted_evaluate(self._views, self.physics.data.time, 0)

    def _advance(self, action: np.ndarray) -> Result:
        self.physics.set_control(action.ravel())
        self.physics.step(self._direct.substeps)
        self._steps += 1
        return self._jitted_evaluate(self._views, self.physics.data.time, self._steps)

    def _evaluate(self, views: Fields, time: float, steps: int) -> Result:
        overrides = {x: views[x] for x in views if x in self._backend.overridable}
        data = {x: views[x] for x in views if x not in overrides} | {"time": jnp.asarray(time)}
        physics = with_overrides(at_rest(self._backend, data), overrides)
        state, timestep = self._direct.evaluate(physics, jnp.int32(steps))
        return Result(timestep, state.metrics)


class _Mirrored(Stateful):
    """Steps the `Env`, and copies each state to the MjData and the user's edits back."""

    def _start(self, state: State, timestep: TimeStep) -> Result:
        self._state = state
        return Result(timestep, state.metrics)

    def _advance(self, action: np.ndarray) -> Result:
        model, data = self.physics.model, self.physics.data
        self._refuse_structural_edits(model)
        physics = exchange.from_mujoco(
            self._backend, model, data, self._edited() | self._episode_fields
        )
        physics = with_memory(
            physics.replace(status=self._state.status), memory_of(self._state.physics)
        )
        before = self._state.replace(physics=physics)
        self._state, timestep = self.env.step(before, action)
        self._report(self._state.status & ~before.status, self._state)
        exchange.load(self._state.physics, model, data, self._episode_fields)
        return Result(timestep, self._state.metrics)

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


def make_stateful(env: Environment, *, float64: bool = False) -> Stateful:
    direct = direct_stepping(env)
    return _InPlace(env, float64, direct) if direct else _Mirrored(env, float64)


def _those_read(function: Callable[[Fields], object], arrays: Fields) -> Fields:
    """The arrays that `function` reads. Each one passed to a jitted call costs microseconds."""
    jaxpr = jax.make_jaxpr(function)(arrays).jaxpr
    used = {id(x) for equation in jaxpr.eqns for x in equation.invars} | set(map(id, jaxpr.outvars))
    named = zip(sorted(arrays), jaxpr.invars, strict=True)
    return {name: arrays[name] for name, variable in named if id(variable) in used}
