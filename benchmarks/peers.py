"""Runs EnvPool or Playground for speed.py, in a Python that need not have mjxctrl.

It prints a line when ready. Then, for each line it reads, it takes a turn and prints its steps.
"""

import contextlib
import importlib.util
import sys
from collections.abc import Callable

import numpy as np

Turn = Callable[[], object]
PLAYGROUND_NAMES = {"BallInCupCatch": "BallInCup", "PointMassEasy": "PointMass"}


def envpool_turn(name: str, envs: int, steps: int, cores: int) -> Turn | None:
    import envpool

    if f"{name}-v1" not in envpool.list_all_envs():
        return None
    env = envpool.make_dm(f"{name}-v1", num_envs=envs, num_threads=cores)
    env.reset()
    actions = np.random.default_rng(0).uniform(-1, 1, (steps, envs, *env.action_spec().shape))
    return lambda: [env.step(action) for action in actions]


def playground_turn(name: str, envs: int, steps: int, cores: int) -> Turn | None:
    import jax
    from mujoco_playground import dm_control_suite

    name = PLAYGROUND_NAMES.get(name, name)
    if name not in dm_control_suite.ALL_ENVS:
        return None
    has_warp = jax.default_backend() == "gpu" and importlib.util.find_spec("warp")
    impl = "warp" if has_warp else "jax"  # The faster one in each case.
    env = dm_control_suite.load(name, config_overrides={"impl": impl})
    states = jax.jit(jax.vmap(env.reset))(jax.random.split(jax.random.key(0), envs))
    actions = jax.random.uniform(jax.random.key(1), (steps, envs, env.action_size), minval=-1)

    def step(states, action):
        states = jax.vmap(env.step)(states, action)
        return states, (states.obs, states.reward)

    scan = jax.jit(lambda states, actions: jax.lax.scan(step, states, actions))

    def turn() -> None:
        nonlocal states
        states, _ = jax.block_until_ready(scan(states, actions))

    return turn


def main(package: str, task: str, envs: int, steps: int, warm_up: int, cores: int) -> None:
    if not importlib.util.find_spec(package):
        return
    name = "".join(word[0].upper() + word[1:] for word in task.replace("/", "_").split("_"))
    make = envpool_turn if package == "envpool" else playground_turn
    with contextlib.redirect_stdout(sys.stderr):
        turn = make(name, envs, steps, cores)
    if turn:
        for _ in range(0, warm_up, steps):
            turn()
        print("ready", flush=True)
        for _ in sys.stdin:
            turn()
            print(envs * steps, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:3], *map(int, sys.argv[3:]))
