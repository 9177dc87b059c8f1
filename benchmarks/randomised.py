"""Times whole episodes of a task, as it comes and with its masses and frictions drawn for each.

taskset -c 0 python benchmarks/randomised.py walker/walk
"""

import argparse

import contenders
import jax
import tables

import mjxctrl
from mjxctrl.variations import Multiplicative, Uniform

VARY = dict.fromkeys(["body_mass", "geom_friction"], Multiplicative(Uniform(0.7, 1.3)))


def episodes(options: argparse.Namespace, vary: dict | None) -> contenders.Run:
    env = mjxctrl.load(options.task, backend=options.backend, vary=vary)
    keys = jax.random.split(jax.random.key(0), options.envs)
    rewards = jax.jit(jax.vmap(lambda x: mjxctrl.rollout(env, x, steps=options.steps)[1].reward))

    def run() -> int:
        jax.block_until_ready(rewards(keys))
        return options.envs * options.steps

    return run


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", nargs="?", default="walker/walk")
    parser.add_argument("--backend", default="mjx")
    parser.add_argument("--envs", type=int, default=256)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--turns", type=int, default=3)
    options = parser.parse_args()
    mjxctrl.use_cache()
    runs = {"As it comes": episodes(options, None), "Randomised": episodes(options, VARY)}
    rates = contenders.best_rates(runs, options.turns)
    print(tables.of_rates(("Task", "Steps a second", "Ratio"), rates, "As it comes"))
