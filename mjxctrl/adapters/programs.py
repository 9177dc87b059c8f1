"""The jitted functions behind a stateful environment. Its copies share them."""

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Generic, NamedTuple, TypeVar

import chex
import jax
import jax.numpy as jnp
import numpy as np

from mjxctrl.adapters.mutable_physics import MutablePhysics
from mjxctrl.composer.environment import Environment, compiled_task, direct_stepping, restart
from mjxctrl.composer.observation.observer import Observation, in_order
from mjxctrl.composer.state import EPISODE, State, next_episode, stream
from mjxctrl.physics.backends.base import Backend
from mjxctrl.physics.fields import INPUTS, OUTPUTS, Array, Fields
from mjxctrl.physics.model import conversion
from mjxctrl.physics.physics import Physics, at_rest, with_history_of, with_overrides
from mjxctrl.timestep import TimeStep

Returned = TypeVar("Returned")


class Result(NamedTuple):
    """Of a reset or a step, in NumPy."""

    timestep: TimeStep
    metrics: Mapping[str, Array]


class Programs:
    """For one environment, in one precision.

    Attributes:
      evaluate: The `Result` of a physics that has been stepped directly, given its count of steps.
      observe: The task's observations of a physics, given the state whose episode it is in.
      reward: Likewise.
    """

    def __init__(self, env: Environment, float64: bool):
        self._compiled = compiled = compiled_task(env)
        self.direct = direct_stepping(env)
        with jax.enable_x64(float64):
            self.episode_fields = compiled.episode_fields
            self.action_shape = env.action_spec().shape
        self.restart = jax.jit(functools.partial(restart, env))
        self.evaluate = _OnHost(compiled.backend, self._evaluate)
        self.observe = _OnHost(compiled.backend, self._observe)
        self.reward = _OnHost(compiled.backend, self._reward)

    def _evaluate(self, physics: Physics, steps: int) -> Result:
        assert self.direct
        state, timestep = self.direct.evaluate(physics, jnp.int32(steps))
        return Result(timestep, state.metrics)

    @jax.default_matmul_precision("highest")
    def _observe(self, physics: Physics, state: State | None) -> Observation:
        steps, seed = (state.steps, next_episode(state).seed) if state else (0, np.zeros(2, "u4"))
        tick, key = jnp.int32(steps) * self._compiled.substeps, stream(seed, EPISODE)
        return in_order(self._compiled.scene.observe(self._within(physics, state), tick, key))

    @jax.default_matmul_precision("highest")
    def _reward(self, physics: Physics, state: State | None) -> jax.Array:
        return self._compiled.reward(self._within(physics, state))

    def _within(self, physics: Physics, state: State | None) -> Physics:
        return with_history_of(state.physics if state else self._compiled.blank(), physics)


class _OnHost(Generic[Returned]):
    """A function of a `Physics`, jitted, for a `MutablePhysics`.

    Each array passed to a jitted call costs microseconds, so it is given only those that it reads.
    """

    def __init__(self, backend: Backend, function: Callable[..., Returned]):
        self._backend, self._function = backend, function
        self._jitted = jax.jit(self._from_arrays)
        self._read: list[str] | None = None

    def __call__(self, physics: MutablePhysics, argument: chex.ArrayTree) -> Returned:
        if self._read is None:
            arrays = self._arrays(physics, (*INPUTS, *OUTPUTS, *self._backend.overridable))
            self._read = _those_read(lambda x: self._from_arrays(x, argument), arrays)
        return jax.tree.map(np.array, self._jitted(self._arrays(physics, self._read), argument))

    def _arrays(self, physics: MutablePhysics, names: Iterable[str]) -> Fields:
        return {
            x: conversion.model_field(physics.model, x)
            if x in self._backend.overridable
            else conversion.as_matrices(x, np.asarray(getattr(physics.data, x)))
            for x in names
        }

    def _from_arrays(self, arrays: Fields, argument: chex.ArrayTree) -> Returned:
        overrides = {name: x for name, x in arrays.items() if name in self._backend.overridable}
        data = {name: x for name, x in arrays.items() if name not in overrides}
        return self._function(with_overrides(at_rest(self._backend, data), overrides), argument)


def _those_read(function: Callable[[Fields], object], arrays: Fields) -> list[str]:
    jaxpr = jax.make_jaxpr(function)(arrays).jaxpr
    used = {id(x) for equation in jaxpr.eqns for x in equation.invars} | set(map(id, jaxpr.outvars))
    named = zip(sorted(arrays), jaxpr.invars, strict=True)
    return [name for name, variable in named if id(variable) in used]
