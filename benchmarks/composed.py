"""Times the composed tasks, without cameras, on our backends and in dm_control.

    taskset -c 0 python benchmarks/composed.py locomotion soccer
    taskset -c 0 python benchmarks/composed.py locomotion/rodent_run_gaps --backends mujoco

It counts the processor's time, and takes one step a call, from states that 40 random steps reached.
Besides the tasks' own endings, one episode meets its time limit every 4 steps. The resets' share is
what the same steps save when ended episodes go on instead. dm_control takes the first 160 steps of
`--episodes` episodes a turn. That favours it twice: its resets are not timed, and its best turn may
be an easy episode.
"""

import argparse
import json
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import originals

import mjxctrl
from mjxctrl import registry
from mjxctrl.composer.environment import compiled_task
from mjxctrl.composer.state import has_ended

WARM_UP_STEPS = 40
THEIR_STEPS = 160  # Of each episode.
STEPS_BETWEEN_TIME_LIMITS = 4

Turn = Callable[[], tuple[int, float]]
"""Takes some steps, and returns how many and the processor's seconds."""


def load(task: str, backend: str) -> mjxctrl.Env:
    return mjxctrl.load(task, backend=backend, **registry.without_camera(task))


def batched_step(task: str, backend: str) -> tuple[mjxctrl.Env, Any]:
    env = load(task, backend)
    return env, jax.jit(jax.vmap(env.step))


def moments(task: str, envs: int, count: int) -> list[tuple[mjxctrl.State, np.ndarray]]:
    """Consecutive batches of states under random actions, with episodes ending one by one."""
    (env, step), rng = batched_step(task, "mujoco"), np.random.default_rng(0)
    spec, kept = env.action_spec(), []
    states, _ = jax.jit(jax.vmap(env.reset))(jax.random.split(jax.random.key(0), envs))
    left = WARM_UP_STEPS + STEPS_BETWEEN_TIME_LIMITS * np.arange(envs, dtype=np.int32)
    states = states.replace(steps=np.maximum(env.episode_length - left, 0))
    for _ in range(WARM_UP_STEPS + count):
        actions = rng.uniform(spec.minimum, spec.maximum, (envs, *spec.shape)).astype(spec.dtype)
        kept = [*kept, (jax.device_get(states), actions)][-count:]
        states, _ = step(states, actions)
    return kept


def ours(task: str, backend: str, given: list[Any]) -> tuple[Turn, Turn]:
    """A turn as it is, and one in which the episodes that have ended go on instead."""
    env, step = batched_step(task, backend)

    def turn(resets: bool) -> tuple[int, float]:
        seconds = 0.0
        for states, actions in given:
            if backend != "mujoco":
                physics = states.physics.replace(_backend=compiled_task(env).backend, _private={})
                states = states.replace(physics=physics)
            states = jax.device_put(states.replace(_ended=has_ended(states) & resets))
            began = time.process_time()
            jax.block_until_ready(step(states, actions))
            seconds += time.process_time() - began
        return sum(len(actions) for _, actions in given), seconds

    return lambda: turn(True), lambda: turn(False)


def theirs(task: str, episodes: int) -> Turn | None:
    """Its resets, which compile the model again, are not timed."""
    if not (env := originals.load(task)):
        return None
    rng, specs = np.random.default_rng(0), env.action_spec()

    def turn() -> tuple[int, float]:
        seconds = 0.0
        for i in range(episodes * THEIR_STEPS):
            if i % THEIR_STEPS == 0:
                env.reset()
            action = jax.tree.map(lambda x: rng.uniform(x.minimum, x.maximum, x.shape), specs)
            began = time.process_time()
            timestep = env.step(action)
            seconds += time.process_time() - began
            if timestep.last():
                env.reset()
        return episodes * THEIR_STEPS, seconds

    return turn


def measure(task: str, options: argparse.Namespace) -> dict[str, float]:
    """Control steps a second, and for our backends the share of that time that resets take."""
    given, turns = moments(task, options.envs, options.steps), {}
    for backend in options.backends:
        turns[backend], turns[f"{backend} resets"] = ours(task, backend, given)
        turns[backend]()  # Compiles.
    turns |= {"dm_control": turn} if (turn := theirs(task, options.episodes)) else {}
    rates = dict.fromkeys(turns, 0.0)
    for _ in range(options.turns):
        for name, turn in turns.items():
            steps, seconds = turn()
            rates[name] = max(rates[name], steps / seconds)
    return rates | {f"{x} resets": 1 - rates[x] / rates[f"{x} resets"] for x in options.backends}


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("tasks", nargs="+", help="ids or tags")
    parser.add_argument("--backends", nargs="+", default=["mujoco", "kernel"])
    parser.add_argument("--envs", type=int, default=64)
    parser.add_argument("--steps", type=int, default=4, help="control steps a turn")
    parser.add_argument("--episodes", type=int, default=1, help="of dm_control's, a turn")
    parser.add_argument("--turns", type=int, default=3)
    return parser


if __name__ == "__main__":
    options = make_parser().parse_args()
    for given in options.tasks:
        for task in mjxctrl.names(given) if given in registry.TAGS else [given]:
            print(json.dumps({"task": task} | measure(task, options)), flush=True)
            jax.clear_caches()
