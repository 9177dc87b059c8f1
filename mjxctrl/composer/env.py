"""`Env`: runs a task's episodes as pure functions."""

import functools
import math
from collections import OrderedDict
from collections.abc import Callable

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from dm_env import StepType, specs

from mjxctrl.composer.compiled import CompiledTask
from mjxctrl.composer.environment import DirectStepping, Environment, Outcome, shared
from mjxctrl.composer.observation.observer import in_order
from mjxctrl.composer.observation.pixels import Pixels
from mjxctrl.composer.pickling import Pickled, pickled, unpickled
from mjxctrl.composer.randomiser import Vary
from mjxctrl.composer.state import (
    EPISODE,
    VARY,
    EpisodeSeed,
    State,
    has_ended,
    new_seed,
    next_episode,
    stream,
)
from mjxctrl.composer.task import Task, extra_fields_of
from mjxctrl.errors import UsageError
from mjxctrl.physics import exchange
from mjxctrl.physics.backends import make_backend
from mjxctrl.physics.fields import OUTPUTS, Array
from mjxctrl.physics.physics import Physics, memory_of, overrides_of, with_memory, with_overrides
from mjxctrl.physics.transforms.batching import choose
from mjxctrl.physics.transforms.derivatives import only_if
from mjxctrl.physics.transforms.subsets import where_needed
from mjxctrl.timestep import Status, TimeStep

FATAL = Status.BAD_ACTION | Status.DIVERGED


class Env(Environment):
    """A task on a backend. `reset` and `step` are pure; batch them with `jax.vmap`.

    Args:
      task: What to simulate, observe and reward.
      control_timestep: Seconds a step, a multiple of the model's timestep, which is the default.
      time_limit: Seconds an episode. Reaching it ends the episode with discount 1.
      backend: "mjx"; "kernel" for the same physics as generated C++ or CUDA; "mujoco" for C MuJoCo
        behind a host callback; "warp" for MuJoCo Warp; or "auto", whose choice `backend` tells.
      tuned: False runs stock `mjx.step` in place of the `mjx` backend's own stages.
      flat_observation: Joins all observations but images into one vector, or one a player, under
        the key "observations".
      contact_slots: How many simultaneous contacts `mjx`, `kernel` and `warp` have room for.
      vary: Model fields to draw for each episode, such as `{"body_mass": variation}`. A key is a
        field, or a tuple of a field, its rows and its columns, as in `physics.named.model`.
      pixels: Observes a camera's image. All players see the same one.
    """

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
        vary: Vary | None = None,
        pixels: Pixels | None = None,
    ):
        if not time_limit > 0:
            raise UsageError(f"time_limit must be a positive number of seconds; got {time_limit}.")
        on_backend = functools.partial(
            make_backend,
            backend,
            tuned=tuned,
            contact_slots=contact_slots,
            extra_fields=extra_fields_of(task),
        )
        compiled = CompiledTask(task, on_backend, control_timestep, flat_observation, vary, pixels)
        super().__init__(compiled)
        self.task, self.time_limit = task, time_limit
        self.control_timestep = compiled.substeps * compiled.backend.mj_model.opt.timestep
        compiled.remake = functools.partial(
            Env, task, control_timestep=control_timestep, time_limit=time_limit, backend=backend,
            tuned=tuned, flat_observation=flat_observation, contact_slots=contact_slots, vary=vary,
            pixels=pixels,
        )  # fmt: skip
        self._jitted_resume = jax.jit(self._resume)

    @property
    def episode_length(self) -> int | None:
        steps = self.time_limit / self.control_timestep
        return math.ceil(steps * (1 - 1e-12)) if steps < np.iinfo(np.int32).max else None

    def action_spec(self) -> specs.BoundedArray:
        return self._compiled.action_spec()

    def observation_spec(self) -> OrderedDict[str, specs.Array]:
        return self._compiled.observation_spec()

    def from_mujoco(
        self, mj_model: mujoco.MjModel, mj_data: mujoco.MjData, key: jax.Array | None = None
    ) -> tuple[State, TimeStep]:
        compiled = self._compiled
        model, data = (getattr(x, "ptr", x) for x in (mj_model, mj_data))  # dm_control's wrappers.
        physics = exchange.from_mujoco(compiled.backend, model, data, compiled.episode_fields)
        physics = self.task.remember_model(physics, model)
        return self._jitted_resume(physics, jax.random.key(0) if key is None else key)

    def __reduce__(self) -> tuple[Callable[[Pickled], Environment], tuple[Pickled]]:
        return unpickled, (shared(self, pickled),)

    def _pure_reset(self, key: jax.Array) -> Outcome:
        return self._restart(EpisodeSeed(new_seed(key)))

    def _restart(self, seed: EpisodeSeed) -> Outcome:
        return self._begin(*self._compiled.draw(seed))

    def _resume(self, physics: Physics, key: jax.Array) -> Outcome:
        if self._compiled.remembered:
            drawn, _ = self._compiled.draw(EpisodeSeed(new_seed(jax.random.fold_in(key, 0))))
            physics = with_memory(physics, memory_of(drawn) | memory_of(physics))
        return self._begin(physics, new_seed(key))

    @jax.default_matmul_precision("highest")
    def _begin(self, physics: Physics, seed: Array) -> Outcome:
        return self._evaluate(physics.forward(actuation=False), jnp.int32(0), seed)

    @jax.default_matmul_precision("highest")
    def _pure_step(self, state: State, action: jax.Array) -> Outcome:
        starting = has_ended(state)
        physics, seed = self._redraw_if(starting, state)
        physics = self._advance(physics, action, state, stream(seed, EPISODE))
        return self._evaluate(physics, jnp.where(starting, 0, state.steps + 1), seed)

    def _advance(self, before: Physics, action: jax.Array, state: State, key: jax.Array) -> Physics:
        """The physics after a control step, or as it was if the step failed."""
        scene, starting = self._compiled.scene, has_ended(state)
        action = action.astype(before.data.ctrl.dtype)
        is_bad = ~jnp.isfinite(action).all() & ~starting
        action = jnp.where(is_bad | starting, 0, action)  # Keeps a NaN out of the derivative.
        after = choose(is_bad | starting, before, scene.act(before, action))
        after = scene.advance(after, starting, state.steps * self._compiled.substeps, key)
        after = after.flag(Status.BAD_ACTION, is_bad)
        after = choose(_failed(after), before.replace(status=after.status), after)
        return with_overrides(only_if(~_failed(after), after), overrides_of(after))

    def _redraw_if(self, starting: jax.Array, state: State) -> tuple[Physics, Array]:
        """The physics and the seed to go on from. A new start's computed fields are stale."""
        compiled, following = self._compiled, next_episode(state)

        def draw(seed: EpisodeSeed) -> tuple[Physics, Array]:
            physics, next_seed = compiled.draw(seed)
            return _without_outputs(physics), next_seed

        # The user's own edits to the model outlast the episode; the task's are drawn anew.
        overrides = overrides_of(state.physics)
        edits = {name: x for name, x in overrides.items() if name not in compiled.episode_fields}
        going_on = _without_outputs(state.physics), following.seed
        physics, seed = where_needed(
            starting,
            draw,
            following._replace(edits=jax.lax.stop_gradient(edits)),
            going_on,
            compiled.backend.parallelism,
        )
        physics = with_overrides(physics, overrides_of(physics) | edits)  # With their derivatives.
        outputs = {name: getattr(state.physics.data, name) for name in OUTPUTS}
        return physics.replace(data=physics.data.replace(**outputs)), seed

    def _evaluate(self, physics: Physics, steps: jax.Array, seed: Array) -> Outcome:
        """Observes and rewards the physics, `steps` into its episode, and judges its end."""
        compiled, key = self._compiled, stream(seed, EPISODE)
        failed, first, tick = _failed(physics), steps == 0, steps * compiled.substeps
        physics = compiled.scene.record(physics, tick, key)
        reward = jnp.where(failed | first, 0, compiled.reward(physics))
        terminal = (failed | compiled.terminated(physics)) & ~first
        ended = terminal | (compiled.truncated(physics) & ~first)
        ended = ended | (steps >= self.episode_length) if self.episode_length else ended
        observation = compiled.observer.observe(physics, tick, key)
        for name, x in compiled.observer.features(observation).items():
            observation[name] = jnp.where(failed, jnp.nan_to_num(x, posinf=0, neginf=0), x)
        step_type = jnp.where(first, StepType.FIRST, jnp.where(ended, StepType.LAST, StepType.MID))
        timestep = TimeStep(
            step_type.astype(jnp.int32), reward, (~terminal).astype(float), observation
        )
        return State(physics, in_order(self.task.metrics(physics)), steps, ended, seed), timestep

    def _direct_stepping(self) -> DirectStepping | None:
        @jax.default_matmul_precision("highest")
        def evaluate(physics: Physics, steps: jax.Array) -> Outcome:
            return self._evaluate(physics, steps, jnp.zeros(2, jnp.uint32))

        compiled = self._compiled
        is_plain = compiled.scene.only_simulates and not compiled.remembered - {VARY}
        is_plain &= not compiled.backend.extra_fields
        if self.backend == "mujoco" and is_plain and type(self).step is Environment.step:
            return DirectStepping(compiled.substeps, evaluate)
        return None


def _without_outputs(physics: Physics) -> Physics:
    return physics.replace(data=physics.data.replace(**dict.fromkeys(OUTPUTS)))


def _failed(physics: Physics) -> jax.Array:
    return physics.status & int(FATAL) != 0
