"""A task, built and compiled for a backend: what an `Env` and all its wrappers share."""

import functools
import math
from collections import OrderedDict
from collections.abc import Callable

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from dm_env import specs
from jax.typing import ArrayLike, DTypeLike

from mjxctrl.composer.entity import Entity
from mjxctrl.composer.observation.observer import Observer
from mjxctrl.composer.observation.pixels import Pixels
from mjxctrl.composer.randomiser import Randomiser, Vary
from mjxctrl.composer.recipes import Recipe
from mjxctrl.composer.scene import Scene
from mjxctrl.composer.state import ENTITIES, VARIATIONS, VARY, EpisodeSeed, as_key, new_seed, stream
from mjxctrl.composer.task import FollowsRecording, Task, model_of, to_spec
from mjxctrl.errors import UsageError, check_count
from mjxctrl.mjcf.model import layout_of
from mjxctrl.physics.backends.base import Backend
from mjxctrl.physics.physics import (
    Physics,
    at_rest,
    carrying,
    edited,
    memory_of,
    overrides_of,
    with_memory,
)
from mjxctrl.rendering.renderer import Renderer


class CompiledTask:
    """The arguments are those of `Env`.

    Attributes:
      source: The model that the task built. It is kept alive, so that its elements can be bound.
      loaded_as: The id and the options that `load` made it from, so that a run can load it again.
      named: The id or the file.py:name of a user's own task, which a run records but never loads.
      remake: Makes the `Env` anew, with the arguments that it is given changed.
      recipe: The call that made the `Env`, if that is a better one to pickle than its class's.
    """

    loaded_as: tuple[str, dict[str, object]] | None = None
    named: str | None = None
    remake: Callable[..., object]
    recipe: Recipe | None = None

    def __init__(
        self,
        task: Task,
        make_backend: Callable[[mujoco.MjModel], Backend],
        control_timestep: float | None,
        flat_observation: bool,
        vary: Vary | None,
        pixels: Pixels | None,
    ):
        if not isinstance(pixels, Pixels | None):
            raise UsageError(f"pixels must be like mjxctrl.Pixels(camera=0); got {pixels!r}.")
        if task.num_players is not None:
            check_count("num_players", task.num_players, 1, 2**16)
        built = task.build()
        self.task, self.source = task, model_of(built)
        model, layout = self.source.compile(), layout_of(self.source)
        self.randomiser = Randomiser(vary, to_spec(built), layout) if vary else None
        model = self.randomiser.model if self.randomiser else model
        if isinstance(task, FollowsRecording):
            control_timestep = _frame_seconds(task, control_timestep)
        self.substeps = _count_substeps(control_timestep, model.opt.timestep)
        self.scene = Scene(task, built if isinstance(built, Entity) else None, self.substeps)
        self.backend = make_backend(model)
        self.backend.index.layout = layout
        self.backend.spec = functools.partial(to_spec, built)
        self.observer = Observer(
            self.scene.observe, model, task.num_players, flat_observation, pixels
        )
        self.renderer = Renderer()

    def action_spec(self) -> specs.BoundedArray:
        return self.task.action_spec(actuator_spec(self.backend.mj_model, jnp.result_type(float)))

    def observation_spec(self) -> OrderedDict[str, specs.Array]:
        def observe() -> OrderedDict[str, jax.Array]:
            return self.observer.observe(self.blank(), jnp.int32(0), jax.random.key(0))

        return self.observer.spec(jax.eval_shape(observe))

    def draw(self, seed: EpisodeSeed) -> tuple[Physics, jax.Array]:
        """A start, with room for the model fields that later hooks write, and the next seed."""
        physics, next_seed = self._initialize(seed)
        return carrying(physics, self.episode_fields), next_seed

    def blank(self) -> Physics:
        """At rest, in the structure of an episode's physics."""
        physics = carrying(at_rest(self.backend), self.episode_fields)
        if not self.remembered:
            return physics
        drawn, _ = jax.eval_shape(self._initialize, EpisodeSeed(np.zeros(2, np.uint32)))
        return with_memory(physics, jax.tree.map(jnp.zeros_like, memory_of(drawn)))

    def reward(self, physics: Physics) -> jax.Array:
        if (players := self.task.num_players) is None:
            return _scalar("reward", self.task.reward(physics), float)
        reward = jnp.asarray(self.task.reward(physics), float)
        if reward.shape != (players,):
            raise UsageError(
                f"The task's reward() must return one number a player, shape {(players,)}; "
                f"got shape {reward.shape}."
            )
        return reward

    def terminated(self, physics: Physics) -> jax.Array:
        return _scalar("terminated", self.task.terminated(physics), bool)

    def truncated(self, physics: Physics) -> jax.Array:
        return _scalar("truncated", self.task.truncated(physics), bool)

    def add_ghost(self, physics: Physics, model: mujoco.MjModel, scene: mujoco.MjvScene) -> None:
        if isinstance(self.task, FollowsRecording):
            self.task.add_ghost(physics, model, scene)

    @functools.cached_property
    def episode_fields(self) -> frozenset[str]:
        """The model fields that an episode writes."""
        return frozenset(overrides_of(self._traced))

    @property
    def remembered(self) -> frozenset[str]:
        """The owners of what an episode remembers."""
        return frozenset(memory_of(self._traced))

    @functools.cached_property
    def _traced(self) -> Physics:
        """The shapes of the physics, after every hook has been called once."""

        def trace(key: jax.Array) -> Physics:
            physics, _ = self._initialize(EpisodeSeed(new_seed(key)))
            return self.scene.call_hooks(physics, jnp.zeros(self.action_spec().shape), key)

        return jax.eval_shape(trace, jax.random.key(0))

    @jax.default_matmul_precision("highest")
    def _initialize(self, seed: EpisodeSeed) -> tuple[Physics, jax.Array]:
        key, next_key = jax.random.split(as_key(seed.seed))
        physics = edited(at_rest(self.backend), seed.edits or {})
        if self.randomiser:
            episode = jnp.asarray(seed.episode, jnp.int32)
            own_key = stream(seed.seed, VARIATIONS)
            physics, memory = self.randomiser(physics, own_key, episode, seed.memory or {})
            physics = with_memory(physics, {VARY: {"episodes": episode + 1} | memory})
        physics = self.scene.initialize(physics, key, stream(seed.seed, ENTITIES))
        return physics, jax.random.key_data(next_key)


def actuator_spec(model: mujoco.MjModel, dtype: DTypeLike) -> specs.BoundedArray:
    unlimited = [-mujoco.mjMAXVAL, mujoco.mjMAXVAL]
    ranges = np.where(model.actuator_ctrllimited[:, None], model.actuator_ctrlrange, unlimited)
    return specs.BoundedArray((model.nu,), dtype, *ranges.T)


def _scalar(method: str, value: ArrayLike, dtype: type) -> jax.Array:
    value = jnp.asarray(value, dtype)
    if value.size != 1:
        raise UsageError(f"The task's {method}() must return a scalar; got shape {value.shape}.")
    return value.reshape(())


def _frame_seconds(task: FollowsRecording, asked: float | None) -> float:
    if asked is not None and not math.isclose(asked, task.frame_seconds):
        raise UsageError(
            f"control_timestep must be the clips' own, {task.frame_seconds:g} s; got {asked:g}. "
            f"Leave it out, or resample the clips."
        )
    return task.frame_seconds


def _count_substeps(control_timestep: float | None, timestep: float) -> int:
    if control_timestep is None:
        return 1
    ratio = control_timestep / timestep
    if not (0.5 < ratio < math.inf and abs(ratio - round(ratio)) < 1e-8):
        below = max(math.floor(ratio), 1) if math.isfinite(ratio) else 1
        raise UsageError(
            f"control_timestep must be a multiple of the physics timestep, {timestep:g} s, such as "
            f"{below * timestep:g} or {(below + 1) * timestep:g}; got {control_timestep:g}."
        )
    return round(ratio)
