"""An `Env` is pickled as the call that makes it, since its model and its programs cannot be."""

import collections
import uuid
import weakref
from typing import NamedTuple, cast

import jax
import numpy as np

from mjxctrl.arguments import given_arguments
from mjxctrl.composer.environment import Environment, compiled_task
from mjxctrl.composer.recipes import ADVICE, Recipe, follow, with_recipes
from mjxctrl.errors import UsageError

_alive: weakref.WeakValueDictionary[uuid.UUID, Environment] = weakref.WeakValueDictionary()
_latest: collections.deque[Environment] = collections.deque(maxlen=4)  # A worker is sent it again.


class Pickled(NamedTuple):
    """A process that has this environment already uses its own, and so compiles nothing."""

    token: uuid.UUID
    recipe: Recipe
    digest: str  # Of the compiled model.
    named: str | None


def pickled(env: Environment) -> Pickled:
    compiled, rebuilt = compiled_task(env), dict[int, Recipe]()
    call = compiled.recipe or Recipe(type(env), *given_arguments(env))
    recipe = Recipe(call.function, *with_recipes((call.args, call.kwargs), rebuilt))  # type: ignore[misc]
    if rebuilt and _program(cast(Environment, follow(recipe, {}))) != _program(env):
        raise UsageError(
            f"This environment cannot be pickled. Its task, {type(env.task).__name__}, would be "
            f"made anew from its arguments, and that gives another one: it was changed after it "
            f"was made, or is made at random. {ADVICE}"
        )
    _alive[token := uuid.uuid4()] = env
    return Pickled(token, recipe, compiled.backend.digest, compiled.named)


def unpickled(stored: Pickled) -> Environment:
    if (env := _alive.get(stored.token)) is None:
        env = cast(Environment, follow(stored.recipe, {}))
        if compiled_task(env).backend.digest != stored.digest:
            raise UsageError(
                f"The task {type(env.task).__name__} builds another model here than where it was "
                f"pickled. Use the same code and versions in both, and seed what build() draws."
            )
        compiled_task(env).named, _alive[stored.token] = stored.named, env
        _latest.append(env)
    return env


def _program(env: Environment) -> tuple[str, str]:
    """The model, and all that the task computes. The mujoco backend is the quickest to trace."""
    env = cast(Environment, compiled_task(env).remake(backend="mujoco"))
    state, _ = jax.eval_shape(env.reset, jax.ShapeDtypeStruct((2,), np.uint32))
    step = jax.jit(env.step).lower(state, np.zeros(env.action_spec().shape))
    return compiled_task(env).backend.digest, step.as_text()
