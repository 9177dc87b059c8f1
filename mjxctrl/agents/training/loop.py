"""The compiled half of training, which every agent shares: collect an unroll, then learn."""

import concurrent.futures
import enum
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from dm_env import StepType
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from mjxctrl import memory
from mjxctrl.agents import devices
from mjxctrl.agents.algorithms.agent import Agent, Learner, Losses
from mjxctrl.agents.algorithms.experience import Steps, at
from mjxctrl.agents.interface import Interface
from mjxctrl.agents.networks.normalizer import AnyNormalizer
from mjxctrl.composer.environment import Environment, compiled_task
from mjxctrl.composer.rollout import scored_steps
from mjxctrl.composer.state import State, has_ended, with_ended
from mjxctrl.physics.transforms.options import compiler_options
from mjxctrl.timestep import Status, TimeStep

FLAGS = {str(flag.name).lower(): int(flag) for flag in Status}
_WHOLE, _BY_ENV = PartitionSpec(), PartitionSpec(devices.AXIS)
_BY_TIME_AND_ENV = PartitionSpec(None, devices.AXIS)
_LAZY = (jax.ShapeDtypeStruct((), np.uint32),) * 2  # A seed and an iteration.


class _Stream(enum.IntEnum):
    """What random numbers are for. They depend on that, the seed, the iteration and the device."""

    WEIGHTS, STARTS, EXPLORING, LEARNING = range(4)


class Actors(NamedTuple):
    """Environments, (envs, ...), and how each has done."""

    state: State
    timestep: TimeStep
    noise: jax.Array
    episodes: jax.Array  # That have ended.
    first_return: jax.Array
    latest_return: jax.Array
    return_so_far: jax.Array
    flags: dict[str, jax.Array]  # How many episodes have raised each.


class Carry(NamedTuple):
    """All that training needs to go on, and so all that a checkpoint holds."""

    learner: Learner
    normalizer: AnyNormalizer
    actors: Actors
    replay: Any


class Loop:
    """Compiles when it is made. The physics is compiled once, for training and for scoring."""

    def __init__(self, env: Environment, agent: Agent, seed: int):
        self._env, self._agent, self._seed = env, agent, np.uint32(seed)
        self.backend = compiled_task(env).backend
        self._interface = Interface.of(env)
        self._mesh = Mesh(jax.devices(), [devices.AXIS])
        whole, by_env, by_time = _WHOLE, _BY_ENV, _BY_TIME_AND_ENV

        reset = self._sharded(self._reset_actors, by_env, whole, whole).trace(*_LAZY)
        actors = self._placed(reset.out_info, by_env)
        start = self._sharded(self._start_learning, (whole, whole, by_time), by_env, whole)
        start = start.trace(actors, _LAZY[0])
        learner, normalizer, replay = map(self._placed, start.out_info, (whole, whole, by_time))
        self.shapes = Carry(learner, normalizer, actors, replay)
        needed = {"replay_size": _bytes(replay), "envs": _bytes(actors), "widths": _bytes(learner)}
        memory.check_room(needed, jax.local_device_count())

        collect = self._sharded(
            self._collect_steps, (by_env, by_time), by_env, *[whole] * 5, donate_argnums=0
        ).trace(actors, learner, normalizer, np.True_, *_LAZY)
        steps = self._placed(collect.out_info[1], by_time)
        learn = self._sharded(
            self._learn_from, (whole, by_time, whole),
            by_time, by_time, *[whole] * 4, donate_argnums=0,
        ).trace(replay, steps, learner, normalizer, *_LAZY)  # fmt: skip
        normalize = self._sharded(self._take_in, whole, whole, by_time).trace(normalizer, steps)
        needed["unroll"] = _bytes(steps)
        needed["batch_size or updates"] = self._agent.batch_bytes() // self._mesh.size
        memory.check_room(needed, jax.local_device_count())

        lowered = [x.lower() for x in (collect, reset, learn, start, normalize)]
        with concurrent.futures.ThreadPoolExecutor(2) as pool:
            compiled = list(pool.map(lambda x: x.compile(compiler_options()), lowered))
        self._collect, self._reset, self._learn, self._start, self._normalize = compiled
        needed["batch_size or updates"] = _scratch(self._learn)
        needed["envs"] += max(map(_scratch, (self._collect, self._reset)))  # Physics and renderer.
        memory.check_room(needed, jax.local_device_count())

    def start(self) -> Carry:
        actors = self._reset(self._seed, np.uint32(0))
        learner, normalizer, replay = self._start(actors, self._seed)
        return Carry(learner, normalizer, actors, replay)

    def iterate(self, carry: Carry, iteration: int) -> tuple[Carry, dict[str, float]]:
        """Uses up `carry`."""
        (learner, normalizer, actors, replay), clock = carry, (self._seed, np.uint32(iteration))
        actors, steps = self._collect(actors, learner, normalizer, np.True_, *clock)
        # One after the other: in one program, CPU hosts can mix up the two's exchanges and abort.
        learner, replay, losses = jax.block_until_ready(
            self._learn(replay, steps, learner, normalizer, *clock)
        )
        normalizer = jax.block_until_ready(self._normalize(normalizer, steps))
        return Carry(learner, normalizer, actors, replay), jax.tree.map(float, losses)

    def score(self, carry: Carry) -> float:
        """The deterministic policy's mean return, over one episode in each of a second batch."""
        clock = self._seed, np.uint32(1)
        actors = self._reset(*clock)
        for _ in range(0, scored_steps(self._env), self._agent.unroll):
            actors, _ = self._collect(actors, carry.learner, carry.normalizer, np.False_, *clock)
            if actors.episodes.all():
                break
        return float(actors.first_return.mean())

    def _sharded(self, function: Callable[..., Any], out: Any, *into: Any, **options: Any) -> Any:
        on_each = jax.shard_map(
            function, mesh=self._mesh, in_specs=into, out_specs=out, check_vma=False
        )
        # Left to choose, jax 0.10 replicates empty arrays, which the next function then refuses.
        placed = jax.tree.map(lambda layout: NamedSharding(self._mesh, layout), out)
        return jax.jit(on_each, out_shardings=placed, **options)

    def _placed(self, shapes: Any, layout: PartitionSpec) -> Any:
        sharding = NamedSharding(self._mesh, layout)
        return jax.tree.map(
            lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), shapes
        )

    # The rest runs on each device.

    def _reset_actors(self, seed: jax.Array, scoring: jax.Array) -> Actors:
        count = devices.share(self._agent.envs)
        keys = jax.random.split(_key(seed, _Stream.STARTS, scoring), count)
        state, timestep = jax.vmap(self._env.reset)(keys)
        noise, nothing = jnp.zeros((count, self._agent.action_size)), jnp.zeros(count)
        episodes, flags = jnp.zeros(count, jnp.int32), _bits(state.status)
        return Actors(state, timestep, noise, episodes, nothing, nothing, nothing, flags)

    def _start_learning(
        self, actors: Actors, seed: jax.Array
    ) -> tuple[Learner, AnyNormalizer, Any]:
        learner = self._agent.start(jax.random.fold_in(jax.random.key(seed), _Stream.WEIGHTS))
        example = jax.tree.map(lambda x: x[None], self._record(actors.timestep, actors.noise))
        normalizer = self._agent.new_normalizer()
        return learner, normalizer, self._agent.empty_replay(example)

    def _collect_steps(
        self,
        actors: Actors,
        learner: Learner,
        normalizer: AnyNormalizer,
        exploring: jax.Array,
        seed: jax.Array,
        iteration: jax.Array,
    ) -> tuple[Actors, Steps]:
        def advance(actors: Actors, moment: tuple[jax.Array, jax.Array]) -> tuple[Actors, Steps]:
            key, time = moment
            seen = normalizer(self._interface.observe(actors.timestep.observation))
            action, noise = jax.lax.cond(
                exploring,
                lambda: self._agent.explore(learner, seen, actors.noise, key),
                lambda: (self._agent.act(learner.policy.weights, seen), actors.noise),
            )
            stepped = jax.vmap(self._env.step)(actors.state, self._interface.to_action(action))
            is_cut = exploring & (time == self._cut_times(len(action)))
            after = _tally(actors, *stepped, noise, is_cut & stepped[1].mid())
            return after, self._record(actors.timestep, action)

        keys = jax.random.split(_key(seed, _Stream.EXPLORING, iteration), self._agent.unroll)
        times = iteration * self._agent.unroll + 1 + jnp.arange(len(keys), dtype=jnp.uint32)
        actors, steps = jax.lax.scan(advance, actors, (keys, times))
        final = self._record(actors.timestep, jnp.zeros_like(actors.noise))
        return actors, jax.tree.map(lambda xs, x: jnp.concatenate([xs, x[None]]), steps, final)

    def _cut_times(self, count: int) -> np.ndarray:
        """The step at which each environment starts over, once, to fall into its phase; or 0."""
        phases, length = self._agent.phases, self._env.episode_length or 0
        return (np.arange(count) % phases * length // phases).astype(np.uint32)

    def _learn_from(
        self,
        replay: Any,
        steps: Steps,
        learner: Learner,
        normalizer: AnyNormalizer,
        seed: jax.Array,
        iteration: jax.Array,
    ) -> tuple[Learner, Any, Losses]:
        time = iteration.astype(jnp.int32) * self._agent.unroll
        key = _key(seed, _Stream.LEARNING, iteration)
        learner, replay, losses = self._agent.learn(learner, replay, steps, normalizer, time, key)
        return learner, replay, devices.average(losses)

    def _take_in(self, normalizer: AnyNormalizer, steps: Steps) -> AnyNormalizer:
        """After learning, so that on-policy agents learn from what they had acted on."""
        seen = at(steps.observation, slice(-1))
        return normalizer.update(seen) if self._agent.normalize else normalizer

    def _record(self, timestep: TimeStep, action: jax.Array) -> Steps:
        observation = self._interface.observe(timestep.observation)
        return Steps(observation, action, timestep.reward, timestep.discount, timestep.last())


def summarize(actors: Actors) -> dict[str, float]:
    """The mean of each environment's latest return, exploration included, and the flags so far."""
    finished = int((actors.episodes > 0).sum())
    latest = float(actors.latest_return.sum()) / finished if finished else math.nan
    return {"training_return": latest} | {flag: int(actors.flags[flag].sum()) for flag in FLAGS}


def _tally(
    before: Actors, state: State, timestep: TimeStep, noise: jax.Array, is_cut: jax.Array
) -> Actors:
    """A cut episode ends as at a time limit, and has no score."""
    first, last = timestep.first(), timestep.last()
    so_far = jnp.where(first, 0, before.return_so_far) + timestep.reward
    raised = _bits(state.status & ~jnp.where(first, 0, before.state.status))
    return Actors(
        with_ended(state, has_ended(state) | is_cut),
        timestep._replace(step_type=jnp.where(is_cut, int(StepType.LAST), timestep.step_type)),
        jnp.where(first[:, None], 0, noise),
        episodes=before.episodes + last,
        first_return=jnp.where(before.episodes == 0, so_far, before.first_return),
        latest_return=jnp.where(last, so_far, before.latest_return),
        return_so_far=so_far,
        flags=jax.tree.map(jnp.add, before.flags, raised),
    )


def _bits(status: jax.Array) -> dict[str, jax.Array]:
    return {flag: (status & bit != 0).astype(jnp.int32) for flag, bit in FLAGS.items()}


def _key(seed: jax.Array, stream: _Stream, iteration: jax.Array) -> jax.Array:
    key = jax.random.fold_in(jax.random.fold_in(jax.random.key(seed), stream), iteration)
    return jax.random.fold_in(key, jax.lax.axis_index(devices.AXIS))


def _scratch(program: jax.stages.Compiled) -> int:
    return program.memory_analysis().temp_size_in_bytes  # type: ignore[union-attr]


def _bytes(shapes: Any) -> int:
    """On one device."""
    leaves = jax.tree.leaves(shapes)
    return sum(math.prod(x.sharding.shard_shape(x.shape)) * x.dtype.itemsize for x in leaves)
