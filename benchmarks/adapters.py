"""What the adapters cost: `suite.load` beside dm_control, and Gymnasium's vector beside plain JAX.

python benchmarks/adapters.py
"""

import argparse

import gymnasium
import jax
import numpy as np
import tables
from contenders import Run, best_rates
from dm_control import suite as dm_suite

import mjxctrl
from mjxctrl import suite


def one_environment(module, task: str, steps: int) -> Run:
    env = module.load(*task.split("/"), task_kwargs={"random": 0})
    actions = np.random.default_rng(0).uniform(-1, 1, (steps, *env.action_spec().shape))

    def run() -> int:
        for action in actions:
            env.step(action)
        return steps

    return run


def batches(task: str, envs: int, steps: int) -> dict[str, Run]:
    """Both go on from turn to turn, so they stay level in their episodes."""
    vector = gymnasium.make_vec(f"mjxctrl/{task.replace('/', '-')}-v0", envs)
    actions = np.random.default_rng(0).uniform(-1, 1, (steps, *vector.action_space.shape))
    vector.reset(seed=0)
    env = mjxctrl.load(task)
    states, _ = jax.jit(jax.vmap(env.reset))(jax.random.split(jax.random.key(0), envs))
    scan = jax.jit(lambda states: jax.lax.scan(jax.vmap(env.step), states, actions))

    def through_gymnasium() -> int:
        for action in actions:
            vector.step(action)
        return steps * envs

    def jitted() -> int:
        nonlocal states
        states, _ = jax.block_until_ready(scan(states))
        return steps * envs

    return {"Gymnasium's vector": through_gymnasium, "A jitted scan": jitted}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", nargs="?", default="walker/walk")
    parser.add_argument("--envs", type=int, default=1024)
    parser.add_argument("--steps", type=int, default=30, help="control steps a turn, for a batch")
    parser.add_argument("--turns", type=int, default=5)
    options = parser.parse_args()
    mjxctrl.use_cache()
    runs = {
        "`mjxctrl.suite.load`": one_environment(suite, options.task, 100 * options.steps),
        "dm_control": one_environment(dm_suite, options.task, 100 * options.steps),
    }
    rates = best_rates(runs | batches(options.task, options.envs, options.steps), options.turns)
    print(tables.of_rates(("Interface", "Steps a second", "Times dm_control"), rates, "dm_control"))


if __name__ == "__main__":
    main()
