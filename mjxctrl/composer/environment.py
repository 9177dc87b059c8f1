"""`Environment`: what `Env` and the wrappers have in common, and what adapters may ask of one."""

import abc
import functools
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import NamedTuple, Self, TypeVar, cast

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from dm_env import specs
from jax.typing import ArrayLike

from mjxctrl.arguments import KeepsArguments
from mjxctrl.composer.compiled import CompiledTask
from mjxctrl.composer.state import EpisodeSeed, State, new_seed, with_ended, wrappers_of
from mjxctrl.composer.task import Task
from mjxctrl.errors import UsageError
from mjxctrl.forks import refuse_if_forked
from mjxctrl.physics import exchange
from mjxctrl.physics.fields import Array
from mjxctrl.physics.physics import Physics, backend_of, check_precision, with_backend
from mjxctrl.physics.transforms.batching import across_mesh
from mjxctrl.rendering.decorations import PLAIN, Decorations
from mjxctrl.rendering.renderer import show_reward
from mjxctrl.timestep import TimeStep

Outcome = tuple[State, TimeStep]
Made = TypeVar("Made")


class DirectStepping(NamedTuple):
    """A step is `ctrl = action`, then `substeps` of C's `mj_step`, then `evaluate`."""

    substeps: int
    evaluate: Callable[[Physics, jax.Array], Outcome]  # Given the steps so far.


class Environment(KeepsArguments, abc.ABC):
    """Checks what it is given, and compiles its subclass's `_pure_reset` and `_pure_step`.

    `wrappers` are those whose memories its states hold.
    """

    task: Task
    time_limit: float
    control_timestep: float

    def __init__(self, compiled: CompiledTask, wrappers: tuple[str, ...] = ()):
        self._compiled, self._wrappers = compiled, wrappers
        self._shared: dict[Hashable, object] = {}
        self._jitted_reset = jax.jit(across_mesh(compiled.backend.parallel(self._pure_reset)))
        self._jitted_step = jax.jit(across_mesh(compiled.backend.parallel(self._pure_step)))
        self._jitted_reward = jax.jit(lambda physics: compiled.reward(physics).ravel()[0])

    @property
    def backend(self) -> str:
        return self._compiled.backend.name

    @property
    def num_players(self) -> int | None:
        """The length of the first axis of actions, rewards and observations, if they have one."""
        return self.task.num_players

    @property
    @abc.abstractmethod
    def episode_length(self) -> int | None:
        """Steps to the time limit, or None if there is none."""

    @abc.abstractmethod
    def action_spec(self) -> specs.BoundedArray: ...

    @abc.abstractmethod
    def observation_spec(self) -> OrderedDict[str, specs.Array]: ...

    def reset(self, key: jax.Array) -> tuple[State, TimeStep]:
        """Starts an episode drawn from `key`, which also seeds all the episodes after it."""
        refuse_if_forked()
        return self._jitted_reset(key)

    def step(self, state: State, action: ArrayLike) -> tuple[State, TimeStep]:
        """Applies `action` for one control timestep.

        After a LAST step, ignores the action and returns FIRST of a new episode.
        """
        refuse_if_forked()
        state = self._adopt(state)
        if wrappers_of(state) != self._wrappers:
            raise UsageError(
                f"This state comes from {_nested(wrappers_of(state))}, and cannot be stepped by "
                f"{_nested(self._wrappers)}. Call reset and step on the same wrapper."
            )
        check_precision(state.physics)
        action = jnp.asarray(action)
        check_action(action, self._action_shape)
        return self._jitted_step(state, action)

    def render(
        self,
        state: State,
        camera: int | str | mujoco.MjvCamera | None = None,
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
          camera: A name, an index or a `mujoco.MjvCamera`. -1 is the free camera, and the default
            is the model's first.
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
        ghost = functools.partial(self._compiled.add_ghost, self._adopt(state).physics, model)
        decorations = PLAIN if depth or segmentation else Decorations(edit=ghost)
        return self._compiled.renderer.render(
            model, data, camera, height, width, depth, segmentation, decorations=decorations
        )

    def to_mujoco(self, state: State) -> tuple[mujoco.MjModel, mujoco.MjData]:
        """Plain MuJoCo copies of this episode's model and of this moment."""
        return exchange.to_mujoco(self._adopt(state).physics)

    @abc.abstractmethod
    def from_mujoco(
        self, mj_model: mujoco.MjModel, mj_data: mujoco.MjData, key: jax.Array | None = None
    ) -> tuple[State, TimeStep]:
        """Starts an episode from the moment in `mj_data`; `key` seeds the episodes after it.

        Takes the integration state, and the model fields that the task draws for each episode,
        from any model laid out like this one. What tasks and entities remember is drawn from `key`.
        """

    def __copy__(self) -> Self:
        """Nothing in it changes, so even a deep copy shares the compiled programs."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __deepcopy__(self, memo: object) -> Self:
        return self.__copy__()

    @abc.abstractmethod
    def _pure_reset(self, key: jax.Array) -> Outcome: ...

    @abc.abstractmethod
    def _restart(self, seed: EpisodeSeed) -> Outcome: ...

    @abc.abstractmethod
    def _pure_step(self, state: State, action: jax.Array) -> Outcome: ...

    @functools.cached_property
    def _action_shape(self) -> tuple[int, ...]:
        return self._compiled.action_spec().shape

    def _direct_stepping(self) -> DirectStepping | None:
        return None

    def _adopt(self, state: State) -> State:
        """With this environment's own backend, which unlike an unpickled one knows its spec."""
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
        if backend_of(state.physics) != self._compiled.backend:
            raise UsageError(
                "This state comes from an environment with another model or backend. "
                "Move it with `env.from_mujoco(*other_env.to_mujoco(state))`."
            )
        if backend_of(state.physics) is self._compiled.backend:
            return state
        return state.replace(physics=with_backend(state.physics, self._compiled.backend))


def compiled_task(env: Environment) -> CompiledTask:
    return env._compiled


def shared(env: Environment, make: Callable[..., Made], *options: Hashable) -> Made:
    """`make(env, *options)`, which is made once for an environment and all its copies."""
    if (make, options) not in env._shared:
        env._shared[make, options] = make(env, *options)
    return cast(Made, env._shared[make, options])


def wrapper_stack(env: Environment) -> tuple[str, ...]:
    """What `wrappers_of` gives for its states."""
    return env._wrappers


def restart(env: Environment, seed: EpisodeSeed) -> Outcome:
    """`reset`, as a step after LAST would do it. It is not jitted."""
    return env._restart(seed)


def direct_stepping(env: Environment) -> DirectStepping | None:
    """How to step it without calling it, if that gives the same results."""
    return env._direct_stepping()


def before_first(env: Environment, key: jax.Array) -> Outcome:
    """A state whose next step gives what `reset(key)` does, with no `reset` to compile."""
    state, timestep = jax.tree.map(jnp.zeros_like, jax.eval_shape(env._pure_reset, key))
    return with_ended(state.replace(physics=env._compiled.blank()), True, new_seed(key)), timestep


def check_action(action: Array, shape: tuple[int, ...]) -> None:
    if action.shape != shape:
        raise UsageError(f"The action must have shape {shape}; got shape {action.shape}.")


def require_single_agent(env: Environment, consumer: str) -> None:
    if env.num_players is not None:
        raise UsageError(
            f"{consumer} is for a single agent, and this task has players. Use "
            f"mjxctrl.adapters.to_pettingzoo or to_dm_env, or env.reset and env.step."
        )


def _nested(wrappers: tuple[str, ...]) -> str:
    return functools.reduce(lambda inner, x: x.format(inner), wrappers, "env")
