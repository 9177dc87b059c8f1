"""`Wrapper`: the base of our wrappers and of users'."""

import functools
from collections import OrderedDict

import chex
import jax
import mujoco
from dm_env import specs

from mjxctrl.composer.env import Env
from mjxctrl.composer.environment import Environment, Outcome, compiled_task, restart, wrapper_stack
from mjxctrl.composer.state import EpisodeSeed, State, as_key, pop_memory, push_memory
from mjxctrl.errors import UsageError
from mjxctrl.timestep import TimeStep

Transition = tuple[chex.ArrayTree, State, TimeStep]
"""A wrapper's memory, the wrapped environment's state, and the time step to hand out."""

_PROGRAMS = ("reset", "step", "reward", "first")


class Wrapper(Environment):
    """An `Env` around another. As it stands it changes nothing.

    Override `on_reset` and `on_step`, which are pure functions of one environment, and the specs
    that they change. Each also returns the wrapper's memory: any pytree of arrays, which the state
    carries to the next step. Other attributes are those of the wrapped environment.

    Attributes:
      env: The wrapped environment.
    """

    def __init__(self, env: Environment):
        if not isinstance(env, Environment):
            raise UsageError(f"{type(self).__name__} wraps an Env; got {env!r}. Use mjxctrl.load.")
        self.env, kind = env, type(self)
        # One that overrides neither leaves the states as they are, and so may step `env` itself.
        self._has_memory = (kind.on_reset, kind.on_step) != (Wrapper.on_reset, Wrapper.on_step)
        own = (self._nested_name(),) if self._has_memory else ()
        self._prepare(wrapper_stack(env) + own)

    def on_reset(self, state: State, timestep: TimeStep) -> Transition:
        """Given the wrapped environment's first state and time step."""
        return (), state, timestep

    def on_step(self, memory: chex.ArrayTree, state: State, action: jax.Array) -> Transition:
        """Steps `self.env`. After LAST that gives a FIRST time step, with no call of `on_reset`."""
        return memory, *self.env.step(state, action)

    @property
    def episode_length(self) -> int | None:
        return self.env.episode_length

    def action_spec(self) -> specs.BoundedArray:
        return self.env.action_spec()

    def observation_spec(self) -> OrderedDict[str, specs.Array]:
        return self.env.observation_spec()

    def from_mujoco(
        self, mj_model: mujoco.MjModel, mj_data: mujoco.MjData, key: jax.Array | None = None
    ) -> tuple[State, TimeStep]:
        return self._jitted_first(*self.env.from_mujoco(mj_model, mj_data, key))

    def __getattr__(self, name: str) -> object:
        if name == "env" or name.startswith("_"):
            raise AttributeError(
                f"{type(self).__name__} has no {name!r}. Its __init__ must call "
                "super().__init__(env)."
            )
        return getattr(self.env, name)

    def __getstate__(self) -> dict[str, object]:
        made_anew = {"_compiled", "_shared", *(f"_jitted_{x}" for x in _PROGRAMS)}
        return {name: x for name, x in vars(self).items() if name not in made_anew}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        self._prepare(self._wrappers)

    def _prepare(self, wrappers: tuple[str, ...]) -> None:
        Environment.__init__(self, compiled_task(self.env), wrappers)
        self._jitted_first = jax.jit(self._after_reset)

    def _nested_name(self) -> str:
        """How errors show it, around the environment at {}."""
        return f"{type(self).__name__}({{}})"

    @functools.cached_property
    def _action_shape(self) -> tuple[int, ...]:
        return (self if self._has_memory else self.env).action_spec().shape

    def _pure_reset(self, key: jax.Array) -> Outcome:
        return self._after_reset(*self.env.reset(key))

    def _restart(self, seed: EpisodeSeed) -> Outcome:
        if type(self).reset is not Environment.reset:  # The user's own, which takes only a key.
            return self.reset(as_key(seed.seed))
        return self._after_reset(*restart(self.env, seed))

    def _after_reset(self, state: State, timestep: TimeStep) -> Outcome:
        return (
            self._push_memory(*self.on_reset(state, timestep))
            if self._has_memory
            else (state, timestep)
        )

    def _pure_step(self, state: State, action: jax.Array) -> Outcome:
        if not self._has_memory:
            return self.env.step(state, action)
        return self._push_memory(*self.on_step(*pop_memory(state), action))

    def _push_memory(self, memory: chex.ArrayTree, state: State, timestep: TimeStep) -> Outcome:
        return push_memory(state, self._wrappers[-1], memory), timestep


Env.register(Wrapper)
