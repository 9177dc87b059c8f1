"""The contract that every built-in task keeps, as a test for one's own."""

import functools
from collections.abc import Callable

import jax
import numpy as np

from mjxctrl.composer.env import Env
from mjxctrl.composer.environment import compiled_task
from mjxctrl.composer.rollout import action_range
from mjxctrl.composer.state import State
from mjxctrl.composer.task import Task
from mjxctrl.errors import check_count
from mjxctrl.timestep import Status, TimeStep

__all__ = ["check_task"]

_Outcome = tuple[State, TimeStep]


def check_task(
    task: Task, *, envs: int = 8, steps: int = 20, seed: int = 0, **options: object
) -> None:
    """Runs a batch under `jit` and `vmap`, and raises `AssertionError` at the first broken promise.

    Args:
      task: What to check.
      envs: The size of the batch.
      steps: How many random actions to take.
      seed: Of the starts and the actions.
      **options: Those of `Env`. The backend is "mujoco" by default, which compiles at once.
    """
    check_count("envs", envs, 2, 2**20)
    check_count("steps", steps, 1, 10**6)
    options.setdefault("backend", "mujoco")
    make_env = functools.partial(Env, task, **options)  # type: ignore[arg-type]
    env = make_env()
    keys = jax.random.split(jax.random.key(seed), envs)
    with jax.checking_leaks():  # A traced value that is kept in an attribute.
        try:
            jax.eval_shape(lambda key: env.step(env.reset(key)[0], _actions(env, 1, 0)[0]), keys[0])
        except Exception as error:
            _require("Leaked trace" not in str(error), f"Use remember(), not attributes. {error}")
            raise
    reset, step = jax.jit(jax.vmap(env.reset)), jax.jit(jax.vmap(env.step))
    _check_contract(env, lambda: reset(keys), step, steps, seed)
    again = jax.jit(jax.vmap(make_env().reset))(keys)
    _require(
        _same(again, reset(keys)),
        "A second Env of this task starts other episodes from the same keys. Draw only from the "
        "key, and let build() change nothing.",
    )


def _check_contract(
    env: Env,
    reset: Callable[[], _Outcome],
    step: Callable[[State, np.ndarray], _Outcome],
    steps: int,
    seed: int,
) -> None:
    """For batched functions."""
    states, timesteps = start = reset()
    count = len(states.steps)
    _require(timesteps.first().all(), "reset must return FIRST.")
    _require(_same(start, reset()), "The same key must give the same start.")
    _check_outcome(env, start, start, "At the start")
    for i in range(steps):
        actions, was_last = _actions(env, count, seed + i), np.asarray(timesteps.last())
        before = states
        states, timesteps = step(before, actions)
        _check_outcome(env, (states, timesteps), start, f"At step {i + 1}")
        _require((timesteps.first() == was_last).all(), "FIRST must follow LAST, and only LAST.")
    _require(_same((states, timesteps), step(before, actions)), "A step must be a pure function.")
    if actions.size:
        _check_bad_action(step, start[0], actions)
    if env.episode_length:
        late = start[0].replace(steps=start[0].steps + env.episode_length - 1)
        (ended, last), (_, usual) = step(late, actions), step(start[0], actions)
        _require(last.last().all(), "The time limit must end the episode.")
        _require(_same(last.discount, usual.discount), "A time limit must leave the discount.")
        if compiled_task(env).scene.only_simulates:  # Noise and buffers follow the count of steps.
            is_kept = _same(last._replace(step_type=usual.step_type), usual)
            _require(is_kept, "A time limit must keep the final reward and observation.")
        _require(step(ended, actions)[1].first().all(), "FIRST must follow a time limit.")


def _check_outcome(env: Env, outcome: _Outcome, start: _Outcome, when: str) -> None:
    states, timesteps = outcome
    flags = Status(int(np.bitwise_or.reduce(np.asarray(states.status))))
    _require(not flags, f"{when}, an environment raised {flags.name}.")
    _require(_types(outcome) == _types(start), f"{when}, a shape or a type has changed.")
    specs = env.observation_spec()
    _require(specs, "The task has no observations. Write observe(), or enable an observable.")
    _require(list(timesteps.observation) == list(specs), f"{when}, the keys are not the spec's.")
    for name, values in timesteps.observation.items():
        fits = (values.shape[1:], values.dtype) == (specs[name].shape, specs[name].dtype)
        _require(fits, f"{when}, the observation {name!r} does not fit its spec.")
        _require(np.isfinite(values).all(), f"{when}, the observation {name!r} is not finite.")
    _require(np.isfinite(timesteps.reward).all(), f"{when}, the reward is not finite.")


def _check_bad_action(
    step: Callable[[State, np.ndarray], _Outcome], states: State, actions: np.ndarray
) -> None:
    poisoned = actions.copy()
    poisoned.flat[0] = np.nan
    failed, last = outcome = step(states, poisoned)
    others = jax.tree.map(lambda x: np.asarray(x)[1:], (outcome, step(states, actions)))
    _require(_same(*others), "A NaN action must leave the other environments alone.")
    ending = failed.status[0], last.last()[0], last.reward[0].any(), last.discount[0]
    _require(ending == (Status.BAD_ACTION, True, 0, 0), "A NaN action must end its episode.")
    is_finite = all(np.isfinite(x).all() for x in last.observation.values())
    _require(is_finite, "A failed step must give a finite observation.")
    restarted, first = step(failed, poisoned)
    _require(first.first()[0] and not restarted.status[0], "A restart must clear the flags.")


def _actions(env: Env, count: int, seed: int) -> np.ndarray:
    spec = env.action_spec()
    drawn = np.random.default_rng(seed).uniform(*action_range(spec), (count, *spec.shape))
    return drawn.astype(spec.dtype)


def _types(tree: object) -> object:
    return jax.tree.structure(tree), [(x.shape, x.dtype) for x in jax.tree.leaves(tree)]


def _same(a: object, b: object) -> bool:
    pairs = zip(jax.tree.leaves(a), jax.tree.leaves(b), strict=True)
    return _types(a) == _types(b) and all(np.array_equal(*x, equal_nan=True) for x in pairs)


def _require(holds: object, promise: str) -> None:
    if not holds:
        raise AssertionError(promise)
