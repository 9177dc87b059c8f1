"""`Env`: runs a task's episodes as pure functions."""

from __future__ import annotations

import dataclasses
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

from mjxctrl.composer.task import Task
from mjxctrl.errors import UsageError
from mjxctrl.physics import exchange
from mjxctrl.physics.backends import make_backend
from mjxctrl.physics.batching import where_needed
from mjxctrl.physics.cores import across_cores
from mjxctrl.physics.fields import OUTPUTS, Fields
from mjxctrl.physics.physics import Physics
from mjxctrl.physics.rendering import Renderer, show_reward
from mjxctrl.timestep import Status, TimeStep

FATAL = Status.BAD_ACTION | Status.DIVERGED
FLAT_OBSERVATION_KEY = "observations"


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class State:
    """Everything that an environment carries from one step to the next.

    Attributes:
      physics: The simulation.
      metrics: The task's own diagnostics.
      steps: Control steps since the episode started.
    """

    physics: Physics
    metrics: OrderedDict[str, jax.Array]
    steps: jax.Array
    _ended: jax.Array
    _seed: jax.Array  # Key data, from which the next episode is drawn.
    _memories: tuple[Any, ...] = ()  # One for each wrapper, innermost first.

    @property
    def status(self) -> jax.Array:
        """`Status` flags raised in this episode; 0 when all is well."""
        return self.physics.status

    def replace(self, **changes: Any) -> State:
        return dataclasses.replace(self, **changes)


class Env:
    """A task on a backend. `reset` and `step` are pure; batch them with `jax.vmap`.

    Args:
      task: What to simulate, observe and reward.
      control_timestep: Seconds a step, a multiple of the model's timestep, which is the default.
      time_limit: Seconds an episode. Reaching it ends the episode with discount 1.
      backend: "mjx", "mujoco" for C MuJoCo behind a host callback, or "warp" for MuJoCo Warp.
      tuned: False runs stock `mjx.step` in place of the `mjx` backend's own stages.
      flat_observation: Joins the observations into one vector, under the key "observations".
      contact_slots: How many simultaneous contacts `mjx` and `warp` have room for.
    """

    _loaded_as: tuple[str, dict[str, Any]]  # Set by `load`, so that a run can load it again.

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
    ):
        if not time_limit > 0:
            raise UsageError(f"time_limit must be a positive number of seconds; got {time_limit}.")
        model = task.build().compile()
        self.task = task
        self.time_limit = time_limit
        self._substeps = _count_substeps(control_timestep, model.opt.timestep)
        self.control_timestep: float = self._substeps * model.opt.timestep
        self._flat_observation = flat_observation
        self._backend = make_backend(backend, model, tuned=tuned, contact_slots=contact_slots)
        self._renderer = Renderer()
        self._compile()

    @property
    def backend(self) -> str:
        return self._backend.name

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
        return specs.BoundedArray((model.nu,), jnp.result_type(float), low, high)

    def observation_spec(self) -> OrderedDict[str, specs.Array]:
        shapes = jax.eval_shape(lambda: self._observe(Physics._at_rest(self._backend)))
        return OrderedDict((key, specs.Array(x.shape, x.dtype, key)) for key, x in shapes.items())

    def reset(self, key: jax.Array) -> tuple[State, TimeStep]:
        """Starts an episode drawn from `key`, which also seeds all the episodes after it."""
        return self._jitted_reset(key)

    def step(self, state: State, action: ArrayLike) -> tuple[State, TimeStep]:
        """Applies `action` for one control timestep.

        After a LAST step, ignores the action and returns FIRST of a new episode.
        """
        self._check_state(state)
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
          visualize_reward: Lets the colours follow the reward.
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
        from any model laid out like this one.
        """
        physics = exchange.from_mujoco(self._backend, mj_model, mj_data, self._episode_fields)
        return self._jitted_begin(physics, _seed(jax.random.key(0) if key is None else key))

    @functools.cached_property
    def _episode_fields(self) -> frozenset[str]:
        """The model fields that the task writes."""
        physics = jax.eval_shape(
            lambda: self.task.initialize(Physics._at_rest(self._backend), jax.random.key(0))
        )
        return frozenset(physics._overrides)

    def _compile(self) -> None:
        self._jitted_reset = jax.jit(self._across_cores(self._reset))
        self._jitted_step = jax.jit(self._across_cores(self._step))
        self._jitted_begin = jax.jit(self._begin)
        self._jitted_reward = jax.jit(lambda physics: jnp.squeeze(self.task.reward(physics)))

    def _across_cores(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """The other backends have threads of their own."""
        return across_cores(function) if self.backend == "mjx" else function

    def _check_action(self, action: jax.Array | np.ndarray) -> None:
        if action.shape != (expected := (self._backend.mj_model.nu,)):
            raise UsageError(f"The action must have shape {expected}; got shape {action.shape}.")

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

    def _reset(self, key: jax.Array) -> tuple[State, TimeStep]:
        return self._restart((_seed(key), {}))

    def _restart(self, carried: tuple[jax.Array, Fields]) -> tuple[State, TimeStep]:
        return self._begin(*self._draw(carried))

    @jax.default_matmul_precision("highest")
    def _draw(self, carried: tuple[jax.Array, Fields]) -> tuple[Physics, jax.Array]:
        """A start, from a seed and the user's model edits, and the seed of the one after it."""
        seed, overrides = carried
        key, next_key = jax.random.split(jax.random.wrap_key_data(seed, impl="threefry2x32"))
        physics = Physics._at_rest(self._backend).replace(_overrides=overrides)
        return self.task.initialize(physics, key), jax.random.key_data(next_key)

    def _draw_inputs(self, carried: tuple[jax.Array, Fields]) -> tuple[Physics, jax.Array]:
        physics, seed = self._draw(carried)
        return _inputs(physics), seed

    def _before_first(self, key: jax.Array) -> tuple[State, TimeStep]:
        """A state whose next step gives what `reset(key)` does, with no `reset` to compile."""
        state, timestep = jax.tree.map(jnp.zeros_like, jax.eval_shape(self._reset, key))
        physics = Physics._at_rest(self._backend)._overriding(self._episode_fields)
        return state.replace(physics=physics, _ended=jnp.array(True), _seed=_seed(key)), timestep

    @jax.default_matmul_precision("highest")
    def _begin(self, physics: Physics, seed: jax.Array) -> tuple[State, TimeStep]:
        return self._conclude(physics.forward(actuation=False), jnp.int32(0), seed)

    @jax.default_matmul_precision("highest")
    def _step(self, state: State, action: jax.Array) -> tuple[State, TimeStep]:
        # The user's own edits to the model outlast the episode; the task's are drawn anew.
        overrides, starting = state.physics._overrides, state._ended
        kept = {name: overrides[name] for name in overrides if name not in self._episode_fields}
        physics, seed = where_needed(
            starting, self._draw_inputs, (state._seed, kept), (_inputs(state.physics), state._seed)
        )
        outputs = {name: getattr(state.physics.data, name) for name in OUTPUTS}
        physics = physics.replace(data=physics.data.replace(**outputs))
        physics = self._advance(physics, action, starting)
        return self._conclude(physics, jnp.where(starting, 0, state.steps + 1), seed)

    def _advance(self, before: Physics, action: jax.Array, starting: jax.Array) -> Physics:
        """The physics after a control step, or as it was if the step failed."""
        action = action.astype(before.data.ctrl.dtype)
        is_bad = ~jnp.isfinite(action).all() & ~starting
        ctrl = jnp.where(is_bad | starting, before.data.ctrl, action)
        after = before.replace(data=before.data.replace(ctrl=ctrl))
        after = after._step_unless(starting, self._substeps)._flag(Status.BAD_ACTION, is_bad)
        choose = functools.partial(jnp.where, _failed(after))
        data, private = jax.tree.map(
            choose, (before.data, before._private), (after.data, after._private)
        )
        return after.replace(data=data, _private=private)

    def _conclude(
        self, physics: Physics, steps: jax.Array, seed: jax.Array
    ) -> tuple[State, TimeStep]:
        """Observes and rewards the physics, `steps` into its episode."""
        failed, first = _failed(physics), steps == 0
        reward = jnp.where(failed | first, 0, _scalar("reward", self.task.reward(physics), float))
        terminal = (failed | _scalar("terminated", self.task.terminated(physics), bool)) & ~first
        ended = terminal | (steps >= self.episode_length) if self.episode_length else terminal
        observation = jax.tree.map(
            lambda x: jnp.where(failed, jnp.nan_to_num(x, posinf=0, neginf=0), x),
            self._observe(physics),
        )
        step_type = jnp.where(first, StepType.FIRST, jnp.where(ended, StepType.LAST, StepType.MID))
        timestep = TimeStep(
            step_type.astype(jnp.int32), reward, (~terminal).astype(float), observation
        )
        return State(physics, self._measure(physics), steps, ended, seed), timestep

    def _observe(self, physics: Physics) -> OrderedDict[str, jax.Array]:
        observation = _ordered(self.task.observe(physics))
        if self._flat_observation:
            flat = jnp.concatenate([jnp.ravel(x) for x in observation.values()])
            return OrderedDict({FLAT_OBSERVATION_KEY: flat})
        return observation

    def _measure(self, physics: Physics) -> OrderedDict[str, jax.Array]:
        return _ordered(self.task.metrics(physics))


def _inputs(physics: Physics) -> Physics:
    """Without what the next step computes anew."""
    return physics.replace(data=physics.data.replace(**dict.fromkeys(OUTPUTS)))


def _failed(physics: Physics) -> jax.Array:
    return physics.status & int(FATAL) != 0


def _seed(key: jax.Array) -> jax.Array:
    """Plain integers rather than a typed key, so that a state is made of ordinary arrays."""
    return jax.random.bits(key, (2,), jnp.uint32)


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
