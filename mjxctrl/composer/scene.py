"""A task with its entities: calls their hooks around the physics, and samples their observables."""

import functools
import math
from collections.abc import Iterator, Mapping
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np

from mjxctrl.composer.entity import Entity
from mjxctrl.composer.hooks import STEP_HOOKS, Hooks
from mjxctrl.composer.observation.observable import Observable
from mjxctrl.composer.observation.sampling import Buffer, Sampler
from mjxctrl.composer.task import Task
from mjxctrl.errors import UsageError
from mjxctrl.physics.physics import Physics, flag_divergence, masked_step, memory_of, with_memory
from mjxctrl.physics.transforms.batching import choose

BUFFERS = "buffers"  # In the physics' memory.


class Scene:
    """A `tick` counts the substeps since the episode started, and a `key` is the episode's."""

    def __init__(self, task: Task, root: Entity | None, substeps: int):
        entities = list(root.iter_entities()) if root else []
        self._task, self._parts, self._substeps = task, [task, *entities], substeps
        self._callers = {
            hook: [part for part in self._parts if _overrides(part, Hooks, hook)]
            for hook in STEP_HOOKS
        }
        self._samplers: dict[str, Sampler] = {}
        for name, observable in _enabled(task, entities):
            _check_unique(name, self._samplers)
            self._samplers[name] = Sampler(name, observable, substeps)

    @property
    def only_simulates(self) -> bool:
        """Whether a step is just the action as `ctrl`, and the physics."""
        is_sampled = any(x.is_buffered or x.is_noisy for x in self._samplers.values())
        has_hooks = any(self._callers.values()) or _overrides(self._task, Task, "act")
        return not (is_sampled or has_hooks or self._task.ends_with_forward)

    def initialize(self, physics: Physics, task_key: jax.Array, key: jax.Array) -> Physics:
        for i, part in enumerate(self._parts):
            own_key = jax.random.fold_in(key, i) if i else task_key
            physics = _returned(part, "initialize", part.initialize(physics, own_key))
        buffers = {name: x.blank(physics) for name, x in self._samplers.items() if x.is_buffered}
        return _with_buffers(physics, buffers)

    def call_hooks(self, physics: Physics, action: jax.Array, key: jax.Array) -> Physics:
        """Calls all that a step calls but the physics, to see which model fields get written."""
        physics = self.act(physics, action)
        for hook in STEP_HOOKS:
            physics = self._call(hook, physics, key)
        return physics

    def act(self, physics: Physics, action: jax.Array) -> Physics:
        acted = _checked(self._task, "act", physics, self._task.act(physics, action))
        if acted.data.ctrl.shape != physics.data.ctrl.shape:
            raise UsageError("A task with an action_spec() of its own needs an act() of its own.")
        return acted

    def advance(
        self, physics: Physics, starting: jax.Array, tick: jax.Array, key: jax.Array
    ) -> Physics:
        """One control step from `tick`, or if an episode is `starting`, only its first `forward`.

        Its last sample is left to `record`.
        """

        def call(hook: str, physics: Physics, tick: jax.Array) -> Physics:
            return choose(starting, physics, self._call(hook, physics, _key(key, hook, tick)))

        def substeps(i: jax.Array | int, physics: Physics) -> Physics:
            phase = (i + 1) * stride
            physics = call("before_substep", physics, tick + phase)
            physics = masked_step(physics, ~starting, stride, then_forward=is_fused)
            physics = call("after_substep", physics, tick + phase)
            if stride == self._substeps:
                return physics
            return choose(starting, physics, self.record(physics, tick + phase, key, phase))

        stride, ends_with_forward = self._stride(), self._task.ends_with_forward
        is_fused = ends_with_forward and stride == self._substeps
        is_fused &= not self._callers["after_substep"]  # It sees the last substep's forces.
        physics = call("before_step", physics, tick)
        if stride == self._substeps:
            physics = substeps(0, physics)
        else:
            physics = jax.lax.fori_loop(0, self._substeps // stride, substeps, physics)
        if ends_with_forward and not is_fused:
            physics = choose(starting, physics, flag_divergence(physics.forward()))
        return call("after_step", physics, tick)

    def record(
        self,
        physics: Physics,
        tick: jax.Array,
        key: jax.Array,
        phase: jax.Array | int | None = None,
    ) -> Physics:
        """Takes the samples of a control step's end, or of an earlier `phase` of it."""
        buffers = dict(_buffers(physics))
        for i, (name, sampler) in enumerate(self._samplers.items()):
            own_key = jax.random.fold_in(_key(key, "sample", tick), i)
            record = functools.partial(sampler.record, physics=physics, tick=tick, key=own_key)
            if phase is None and self._substeps in sampler.phases:
                buffers[name] = record(buffers[name])
            elif phase is not None and (early := sampler.phases - {self._substeps}):
                # A whole batch is at the same phase, so this stays a branch under vmap.
                is_seen = jnp.any(phase == np.array(sorted(early), np.int32))
                buffers[name] = jax.lax.cond(is_seen, record, lambda x: x, buffers[name])
        return _with_buffers(physics, buffers)

    def observe(self, physics: Physics, tick: jax.Array, key: jax.Array) -> dict[str, jax.Array]:
        observation, buffers = dict(self._task.observe(physics)), _buffers(physics)
        for i, (name, sampler) in enumerate(self._samplers.items()):
            _check_unique(name, observation)
            own_key = jax.random.fold_in(_key(key, "sample", tick), i)
            observation[name] = sampler.read(buffers.get(name), physics, tick, own_key)
        return observation

    def _stride(self) -> int:
        """How many substeps the physics may take at once."""
        if self._callers["before_substep"] or self._callers["after_substep"]:
            return 1
        return math.gcd(self._substeps, *(y for x in self._samplers.values() for y in x.phases))

    def _call(self, hook: str, physics: Physics, key: jax.Array) -> Physics:
        for i, part in enumerate(self._callers[hook]):
            result = getattr(part, hook)(physics, jax.random.fold_in(key, i))
            physics = _checked(part, hook, physics, result)
        return physics


def _key(episode_key: jax.Array, purpose: str, tick: jax.Array) -> jax.Array:
    stream = jax.random.fold_in(episode_key, (*STEP_HOOKS, "sample").index(purpose))
    return jax.random.fold_in(stream, tick)


def _buffers(physics: Physics) -> dict[str, Buffer]:
    return cast("dict[str, Buffer]", memory_of(physics).get(BUFFERS, {}))


def _with_buffers(physics: Physics, buffers: dict[str, Buffer]) -> Physics:
    return with_memory(physics, memory_of(physics) | {BUFFERS: buffers}) if buffers else physics


def _overrides(part: Hooks, base: type, method: str) -> bool:
    return getattr(getattr(part, method), "__func__", None) is not getattr(base, method)


def _enabled(task: Task, entities: list[Entity]) -> Iterator[tuple[str, Observable]]:
    owners = [("", task.observables), *((x.namespace, x.observables) for x in entities)]
    for namespace, observables in owners:
        for name, observable in observables.items():
            if not isinstance(observable, Observable):
                raise UsageError(f"{namespace + name!r} must be wrapped: Observable(function).")
            if observable.enabled:
                yield namespace + name, observable


def _check_unique(name: str, others: Mapping[str, object]) -> None:
    if name in others:
        raise UsageError(f"Two observations are called {name!r}. Rename one.")


def _returned(part: Hooks, hook: str, result: object) -> Physics:
    if not isinstance(result, Physics):
        raise UsageError(
            f"{type(part).__name__}.{hook}() returned {type(result).__name__}. Physics is "
            f"immutable, so it must return the new one."
        )
    return result


def _checked(part: Hooks, hook: str, before: Physics, result: object) -> Physics:
    after = _returned(part, hook, result)
    for owner, values in memory_of(after).items():
        for name in values.keys() - memory_of(before).get(owner, {}).keys():
            raise UsageError(
                f"{type(part).__name__}.{hook}() remembers {name!r}, which is new. Remember a "
                f"first value in initialize()."
            )
    return after
