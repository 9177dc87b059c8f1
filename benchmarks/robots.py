"""A table of real robots: how often a step matches C MuJoCo's, and its speed against C on one core.

    python -m benchmarks.robots                 # every scene that `make sweep` installs
    python -m benchmarks.robots go1 panda       # those whose names have any of these words

The match is in float64 against a converged C. The speed is in float32, against `mujoco.batch` with
a solver that may converge, over ten timesteps from the same states.
"""

import argparse
import os
import time
import warnings

import jax
import mujoco
import numpy as np
from mujoco.batch import Batch

from mjxctrl.physics.backends import make_backend
from mjxctrl.physics.fields import INPUTS
from mjxctrl.physics.model import conversion
from tests.physics import corpus
from tests.support import stack

SUBSTEPS, TURNS = 10, 3


def speed_against_c(scene: str, backend: str, envs: int) -> float:
    model = mujoco.MjModel.from_xml_path(str(corpus.scenes()[scene]))
    model.opt.iterations, model.opt.ls_iterations = 100, 50
    inputs = stack([conversion.read_fields(x, INPUTS) for x in corpus.moments(model, envs)])
    engine, batch = make_backend(backend, model), Batch(model, envs, 1)
    step = jax.jit(jax.vmap(lambda x: engine.step(x, {}, SUBSTEPS))).lower(inputs).compile()

    def in_c() -> None:
        for name, values in inputs.items():
            batch.bind(name)[...] = values.reshape(batch.bind(name).shape)
        batch.step(nstep=SUBSTEPS, stage=mujoco.mjtStage.mjSTAGE_VEL)

    seconds = np.zeros((TURNS, 2))
    for turn in seconds:
        for i, run in enumerate((in_c, lambda: jax.block_until_ready(step(inputs)))):
            began = time.perf_counter()
            run()
            turn[i] = time.perf_counter() - began
    theirs, ours = seconds.min(0)
    return theirs / ours


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--backend", default="mjx", choices=["mjx", "kernel"])
    parser.add_argument("--envs", type=int, default=128, help="an even number")
    options = parser.parse_args()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    warnings.simplefilter("ignore", UserWarning)
    print("| Scene | States within 1e-6 | Speed against C |\n|---|--:|--:|")
    for scene in (x for x in corpus.scenes() if any(word in x for word in options.words)):
        with jax.enable_x64():
            share = corpus.share_that_matches(scene)
        speed = speed_against_c(scene, options.backend, options.envs)
        print(f"| {scene} | {share:.0%} | {speed:.2f} |", flush=True)
        jax.clear_caches()


if __name__ == "__main__":
    main()
