"""`Env`: runs a task's episodes as pure functions."""

from __future__ import annotations

import functools
import math
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from dm_env import StepType, specs
from jax.typing import ArrayLike

from mjxctrl.arguments import KeepsArguments
from mjxctrl.composer.entity import Entity
from mjxctrl.composer.observation.pixels import Pixels
from mjxctrl.composer.randomiser import Randomiser
from mjxctrl.composer.scene import Scene
from mjxctrl.composer.state import (
    ENTITIES,
    EPISODE,
    VARIATIONS,
    VARY,
    Origin,
    State,
    as_key,
    new_seed,
    stream,
)
from mjxctrl.composer.task import Task, model_of, to_spec
from mjxctrl.errors import UsageError, check_count
from mjxctrl.physics import exchange
from mjxctrl.physics.backends import make_backend
from mjxctrl.physics.fields import OUTPUTS
from mjxctrl.physics.physics import Physics, check_precision
from mjxctrl.physics.transforms.batching import choose, where_needed
from mjxctrl.physics.transforms.cores import across_cores
from mjxctrl.rendering.renderer import Renderer, show_reward
from mjxctrl.timestep import Status, TimeStep

FATAL = Status.BAD_ACTION | Status.DIVERGED
FLAT_OBSERVATION_KEY = "observations"


class Env(KeepsArguments):
    """A task on a backend. `reset` and `step` are pure; batch them with `jax.vmap`.

    Args:
      task: What to simulate, observe and reward.
      control_timestep: Seconds a step, a multiple of the model's timestep, which is the default.
      time_limit: Seconds an episode. Reaching it ends the episode with discount 1.
      backend: "mjx", "mujoco" for C MuJoCo behind a host callback, or "warp" for MuJoCo Warp.
      tuned: False runs stock `mjx.step` in place of the `mjx` backend's own stages.
      flat_observation: Joins all observations but images into one vector, or one a player, under
        the key "observations".
      contact_slots: How many simultaneous contacts `mjx` and `warp` have room for.
      vary: Model fields to draw for each episode, such as `{"body_mass": variation}`. A key is a
        field, or a tuple of a field, its rows and its columns, as in `physics.named.model`.
      pixels: Observes a camera's image. All players see the same one.
    """

    _loaded_as: tuple[str, dict[str, Any]]  # Set by `load`, so that a run can load it again.
    _wrappers: tuple[str, ...] = ()  # As in a `State`.

    def __init__(
        self,
        task: Task,
        *,
        control_timestep: float | None = None,
        time_limit: float = math.inf,
        backend: str = "mjx",
        tuned: bool = True,
        flat_observation: bool = False,
        contact_slots: int | None = None,
        vary: Mapping[Any, Any] | None = None,
        pixels: Pixels | None = None,
    ):
        if not time_limit > 0:
            raise UsageError(f"time_limit must be a positive number of seconds; got {time_limit}.")
        if not isinstance(pixels, Pixels | None):
            raise UsageError(f"pixels must be like mjxctrl.Pixels(camera=0); got {pixels!r}.")
        if task.num_players is not None:
            check_count("num_players", task.num_players, 1, 2**16)
        self._player_axis = () if task.num_players is None else (task.num_players,)
        built = task.build()
        self._source = model_of(built)  # Kept alive, so that its elements can be bound.
        model = self._source.compile()
        self._vary = Randomiser(vary, to_spec(built)) if vary else None
        model = self._vary.model if self._vary else model
        self.task = task
        self.time_limit = time_limit
        self._substeps = _count_substeps(control_timestep, model.opt.timestep)
        self.control_timestep: float = self._substeps * model.opt.timestep
        self._scene = Scene(task, built if isinstance(built, Entity) else None, self._substeps)
        self._flat_observation = flat_observation
        self._backend = make_backend(backend, model, tuned=tuned, contact_slots=contact_slots)
        self._renderer = Renderer()
        self._pixels, self._image_keys = pixels, pixels._keys if pixels else ()
        self._camera = pixels._camera(model) if pixels else None
        self._compile()

    @property
    def backend(self) -> str:
        return self._backend.name

    @property
    def num_players(self) -> int | None:
        """The length of the first axis of actions, rewards and observations, if they have one."""
        return self.task.num_players

    @property
    def episode_length(self) -> int | None:
        """Steps to the time limit, or None if there is none."""
        steps = self.time_limit / self.control_timestep
        return math.ceil(steps * (1 - 1e-12)) if steps < np.iinfo(np.int32).max else None

    def action_spec(self) -> specs.BoundedArray:
        model = self._backend.mj_model
        unlimited = [-mujoco.mjMAXVAL, mujoco.mjMAXVAL]
        low, high = np.where(
            model.actuator_ctrllimited[:, None], model.actuator_ctrlrange, unlimited
        ).T
        actuators = specs.BoundedArray((model.nu,), jnp.result_type(float), low, high)
        return self.task.action_spec(actuators)

    def observation_spec(self) -> OrderedDict[str, specs.Array]:
        def observe() -> OrderedDict[str, jax.Array]:
            return self._observe(self._blank(), jnp.int32(0), jax.random.key(0))

        shapes = jax.eval_shape(observe)
        cameras = shapes.keys() - self._features(shapes).keys() - set(self._image_keys)

        def spec(key: str, x: Any) -> specs.Array:
            if key in cameras:  # Bounded in dm_control's Composer, though not in its suite.
                return specs.BoundedArray(x.shape, x.dtype, 0, 255, key)
            return specs.Array(x.shape, x.dtype, key)

        return OrderedDict((key, spec(key, x)) for key, x in shapes.items())

    def reset(self, key: jax.Array) -> tuple[State, TimeStep]:
        """Starts an episode drawn from `key`, which also seeds all the episodes after it."""
        return self._jitted_reset(key)

    def step(self, state: State, action: ArrayLike) -> tuple[State, TimeStep]:
        """Applies `action` for one control timestep.

        After a LAST step, ignores the action and returns FIRST of a new episode.
        """
        self._check_state(state)
        self._check_steppable(state)
        action = jnp.asarray(action)
        self._check_action(action)
        return self._jitted_step(state, action)

    def render(
        self,
        state: State,
        camera: int | str | None = None,
        height: int = 240,
        width: int = 320,
        *,
        depth: bool = False,
        segmentation: bool = False,
        visualize_reward: bool = False,
    ) -> np.ndarray:
        """An image from C MuJoCo's renderer: RGB, (height, width, 3) uint8. Not for use under jit.

        Args:
          state: One environment's state.
          camera: A name or index; -1 is the free camera. The default is the model's first.
          height: In pixels.
          width: In pixels.
          depth: Gives metres from the camera instead, (height, width) float32.
          segmentation: Gives each pixel's object id and `mjtObj` type instead, (height, width, 2)
            int32, and -1 for the sky.
          visualize_reward: Lets the colours follow the reward, or the first player's.
        """
        model, data = self.to_mujoco(state)
        if visualize_reward:
            show_reward(model, float(self._jitted_reward(state.physics)))
        return self._renderer.render(model, data, camera, height, width, depth, segmentation)

    def to_mujoco(self, state: State) -> tuple[mujoco.MjModel, mujoco.MjData]:
        """Plain MuJoCo copies of this episode's model and of this moment."""
        self._check_state(state)
        return exchange.to_mujoco(state.physics)

    def from_mujoco(
        self, mj_model: mujoco.MjModel, mj_data: mujoco.MjData, key: jax.Array | None = None
    ) -> tuple[State, TimeStep]:
        """Starts an episode from the moment in `mj_data`; `key` seeds the episodes after it.

        Takes the integration state, and the model fields that the task draws for each episode,
        from any model laid out like this one. What tasks and entities remember is drawn from `key`.
        """
        model, data = (getattr(x, "ptr", x) for x in (mj_model, mj_data))  # dm_control's wrappers.
        physics = exchange.from_mujoco(self._backend, model, data, self._episode_fields)
        physics = self.task._from_mujoco(physics, model)
        return self._jitted_resume(physics, jax.random.key(0) if key is None else key)

    @functools.cached_property
    def _episode_fields(self) -> frozenset[str]:
        """The model fields that an episode writes."""
        return frozenset(self._rehearsed._overrides)

    @functools.cached_property
    def _rehearsed(self) -> Physics:
        """The shapes of the physics, with all that an episode writes and remembers."""

        def rehearse(key: jax.Array) -> Physics:
            physics, _ = self._initialize(Origin(new_seed(key)))
            return self._scene.rehearse(physics, jnp.zeros(self._action_shape), key)

        return jax.eval_shape(rehearse, jax.random.key(0))

    @functools.cached_property
    def _action_shape(self) -> tuple[int, ...]:
        return Env.action_spec(self).shape

    @property
    def _remembers(self) -> bool:
        return bool(self._rehearsed._memory.keys() - {VARY})

    def _blank(self) -> Physics:
        """At rest, in the structure of an episode's physics."""
        physics = Physics._at_rest(self._backend)._overriding(self._episode_fields)
        if not self._rehearsed._memory:
            return physics
        drawn, _ = jax.eval_shape(self._initialize, Origin(np.zeros(2, np.uint32)))
        return physics.replace(_memory=jax.tree.map(jnp.zeros_like, drawn._memory))

    def _compile(self) -> None:
        self._jitted_reset = jax.jit(self._across_cores(self._reset))
        self._jitted_step = jax.jit(self._across_cores(self._step))
        self._jitted_resume = jax.jit(self._resume)
        self._jitted_reward = jax.jit(lambda physics: self._reward(physics).ravel()[0])

    def _across_cores(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """The other backends have threads of their own."""
        return across_cores(function) if self.backend == "mjx" else function

    def _check_action(self, action: jax.Array | np.ndarray) -> None:
        if action.shape != (expected := self._action_shape):
            raise UsageError(f"The action must have shape {expected}; got shape {action.shape}.")

    def _require_single_agent(self, consumer: str) -> None:
        if self.num_players is not None:
            raise UsageError(
                f"{consumer} is for a single agent, and this task has players. Use "
                f"mjxctrl.adapters.to_pettingzoo or to_dm_env, or env.reset and env.step."
            )

    def _check_state(self, state: State) -> None:
        if not isinstance(state, State):
            raise UsageError(
                f"Expected a State, got {type(state).__name__}. "
                f"Write `state, timestep = env.reset(key)`."
            )
        if jnp.ndim(state.steps):
            raise UsageError(
                f"This state is a batch of shape {jnp.shape(state.steps)}. Step it with "
                f"jax.vmap(env.step), or take one with jax.tree.map(lambda x: x[i], state)."
            )
        if state.physics._backend != self._backend:
            raise UsageError(
                "This state comes from an environment with another model or backend. "
                "Move it with `env.from_mujoco(*other_env.to_mujoco(state))`."
            )

    def _check_steppable(self, state: State) -> None:
        if state._wrappers != self._wrappers:
            made_by, this = (_nested(x._wrappers) for x in (state, self))
            raise UsageError(
                f"This state comes from {made_by}, and cannot be stepped by {this}. Call reset "
                f"and step on the same wrapper."
            )
        check_precision(state.physics)

    def _reset(self, key: jax.Array) -> tuple[State, TimeStep]:
        return self._restart(Origin(new_seed(key)))

    def _restart(self, origin: Origin) -> tuple[State, TimeStep]:
        return self._begin(*self._draw(origin))

    def _resume(self, physics: Physics, key: jax.Array) -> tuple[State, TimeStep]:
        if self._rehearsed._memory:
            drawn, _ = self._draw(Origin(new_seed(jax.random.fold_in(key, 0))))
            physics = physics.replace(_memory=drawn._memory | physics._memory)
        return self._begin(physics, new_seed(key))

    @jax.default_matmul_precision("highest")
    def _initialize(self, origin: Origin) -> tuple[Physics, jax.Array]:
        """A start, and the seed of the one after it."""
        key, next_key = jax.random.split(as_key(origin.seed))
        physics = Physics._at_rest(self._backend).replace(_overrides=origin.edits or {})
        if self._vary:
            episode = jnp.asarray(origin.episode, jnp.int32)
            physics = self._vary(physics, stream(origin.seed, VARIATIONS), episode)
            physics = physics.replace(_memory={VARY: {"episodes": episode + 1}})
        physics = self._scene.initialize(physics, key, stream(origin.seed, ENTITIES))
        return physics, jax.random.key_data(next_key)

    def _draw(self, origin: Origin) -> tuple[Physics, jax.Array]:
        """As `_initialize`, with room for the model fields that later hooks write."""
        physics, seed = self._initialize(origin)
        return physics._overriding(self._episode_fields), seed

    def _draw_inputs(self, origin: Origin) -> tuple[Physics, jax.Array]:
        physics, seed = self._draw(origin)
        return _inputs(physics), seed

    def _before_first(self, key: jax.Array) -> tuple[State, TimeStep]:
        """A state whose next step gives what `reset(key)` does, with no `reset` to compile."""
        state, timestep = jax.tree.map(jnp.zeros_like, jax.eval_shape(self._reset, key))
        ended = state.replace(physics=self._blank(), _ended=jnp.array(True), _seed=new_seed(key))
        return ended, timestep

    @jax.default_matmul_precision("highest")
    def _begin(self, physics: Physics, seed: jax.Array) -> tuple[State, TimeStep]:
        return self._conclude(physics.forward(actuation=False), jnp.int32(0), seed)

    @jax.default_matmul_precision("highest")
    def _step(self, state: State, action: jax.Array) -> tuple[State, TimeStep]:
        # The user's own edits to the model outlast the episode; the task's are drawn anew.
        overrides, starting = state.physics._overrides, state._ended
        kept = {name: overrides[name] for name in overrides if name not in self._episode_fields}
        origin = state._next_origin._replace(edits=kept)
        going_on = _inputs(state.physics), state._seed
        physics, seed = where_needed(
            starting, self._draw_inputs, origin, going_on, self._backend.is_vectorised
        )
        outputs = {name: getattr(state.physics.data, name) for name in OUTPUTS}
        physics = physics.replace(data=physics.data.replace(**outputs))
        physics = self._advance(physics, action, state, stream(seed, EPISODE))
        return self._conclude(physics, jnp.where(starting, 0, state.steps + 1), seed)

    def _advance(self, before: Physics, action: jax.Array, state: State, key: jax.Array) -> Physics:
        """The physics after a control step, or as it was if the step failed."""
        action, starting = action.astype(before.data.ctrl.dtype), state._ended
        is_bad = ~jnp.isfinite(action).all() & ~starting
        after = choose(is_bad | starting, before, self._scene.act(before, action))
        after = self._scene.advance(after, starting, state.steps * self._substeps, key)
        after = after._flag(Status.BAD_ACTION, is_bad)
        return choose(_failed(after), before.replace(status=after.status), after)

    def _conclude(
        self, physics: Physics, steps: jax.Array, seed: jax.Array
    ) -> tuple[State, TimeStep]:
        """Observes and rewards the physics, `steps` into its episode."""
        failed, first, key = _failed(physics), steps == 0, stream(seed, EPISODE)
        physics = self._scene.record(physics, steps * self._substeps, key)
        reward = jnp.where(failed | first, 0, self._reward(physics))
        terminal = (failed | _scalar("terminated", self.task.terminated(physics), bool)) & ~first
        ended = terminal | (_scalar("truncated", self.task.truncated(physics), bool) & ~first)
        ended = ended | (steps >= self.episode_length) if self.episode_length else ended
        observation = self._observe(physics, steps, key)
        for name, x in self._features(observation).items():
            observation[name] = jnp.where(failed, jnp.nan_to_num(x, posinf=0, neginf=0), x)
        step_type = jnp.where(first, StepType.FIRST, jnp.where(ended, StepType.LAST, StepType.MID))
        timestep = TimeStep(
            step_type.astype(jnp.int32), reward, (~terminal).astype(float), observation
        )
        return State(physics, self._measure(physics), steps, ended, seed), timestep

    def _reward(self, physics: Physics) -> jax.Array:
        if self.num_players is None:
            return _scalar("reward", self.task.reward(physics), float)
        reward = jnp.asarray(self.task.reward(physics), float)
        if reward.shape != self._player_axis:
            raise UsageError(
                f"The task's reward() must return one number a player, shape {self._player_axis}; "
                f"got shape {reward.shape}."
            )
        return reward

    def _observe(
        self, physics: Physics, steps: jax.Array, key: jax.Array
    ) -> OrderedDict[str, jax.Array]:
        seen: dict[str, Any] = {}
        if not self._pixels or self._pixels.features:
            seen = _ordered(self._scene.observe(physics, steps * self._substeps, key))
        for name, x in seen.items():
            if name in self._image_keys:
                raise UsageError(f"The task has an observation {name!r} of its own. Rename it.")
            if self._player_axis and x.shape[:1] != self._player_axis:
                raise UsageError(
                    f"The observation {name!r} has shape {x.shape}, and must start with an axis "
                    f"of the {self.num_players} players. Stack one for each, or disable it."
                )
        if self._flat_observation and (features := self._features(seen)):
            rows = [x.reshape(*self._player_axis, -1) for x in features.values()]
            images = {name: x for name, x in seen.items() if name not in features}
            seen = {FLAT_OBSERVATION_KEY: jnp.concatenate(rows, -1)} | images
        return _ordered(seen | self._photograph(physics))

    def _photograph(self, physics: Physics) -> dict[str, jax.Array]:
        """What `pixels` asks for."""
        images = self._camera(physics) if self._camera else {}
        return {
            name: jnp.broadcast_to(images[name], self._player_axis + images[name].shape)
            for name in self._image_keys
        }

    def _features(self, observation: Mapping[str, Any]) -> dict[str, Any]:
        """All but the images: those of `pixels`, and any uint8 of shape (..., height, width, 3)."""

        def is_rgb(x: Any) -> bool:
            return x.dtype == np.uint8 and len(x.shape) >= 3 and x.shape[-1] == 3

        return {k: x for k, x in observation.items() if not (k in self._image_keys or is_rgb(x))}

    def _measure(self, physics: Physics) -> OrderedDict[str, jax.Array]:
        return _ordered(self.task.metrics(physics))


def loaded_as(env: Env) -> tuple[str, dict[str, object]] | None:
    """The id and the options that `load` made it from. A wrapper has none of its own."""
    return vars(env).get("_loaded_as")


def compiled_model(env: Env) -> mujoco.MjModel | None:
    """A wrapper has none of its own."""
    return env._backend.mj_model if "_backend" in vars(env) else None


def _inputs(physics: Physics) -> Physics:
    """Without what the next step computes anew."""
    return physics.replace(data=physics.data.replace(**dict.fromkeys(OUTPUTS)))


def _nested(wrappers: tuple[str, ...]) -> str:
    return functools.reduce(lambda inner, x: x.format(inner), wrappers, "env")


def _failed(physics: Physics) -> jax.Array:
    return physics.status & int(FATAL) != 0


def _ordered(arrays: Mapping[str, Any]) -> OrderedDict[str, jax.Array]:
    """JAX would sort a plain dict. The cast drops weak types, which would cause a second trace."""
    return OrderedDict((key, jnp.asarray(x, jnp.asarray(x).dtype)) for key, x in arrays.items())


def _scalar(method: str, value: ArrayLike, dtype: type) -> jax.Array:
    value = jnp.asarray(value, dtype)
    if value.size != 1:
        raise UsageError(f"The task's {method}() must return a scalar; got shape {value.shape}.")
    return value.reshape(())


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
