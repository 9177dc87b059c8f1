"""What derivatives cost on one core, beside the rollout itself and beside C's finite differences.

    python benchmarks/gradients.py                            # the walker and the humanoid
    python benchmarks/gradients.py hopper/hop --backend mjx

The gradient is that of the summed reward by all the random actions, and its time includes the
forward pass. The Jacobians are those of one physics timestep by the state and the controls, as
`mjd_transitionFD` gives them with one-sided differences.
"""

import argparse
import copy
import os
import time
from collections.abc import Callable

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

import mjxctrl

HORIZON, TURNS = 32, 5
COLUMNS = (
    "Task", "Gradient over rollout", "Time at 10 times the horizon",
    "Memory at 10 times the horizon", "Jacobians against `mjd_transitionFD`",
)  # fmt: skip


def seconds(*functions: Callable[[], object]) -> np.ndarray:
    """The best of several turns, which alternate."""
    times = np.zeros((TURNS, len(functions)))
    for turn in times:
        for i, function in enumerate(functions):
            began = time.perf_counter()
            jax.block_until_ready(function())
            turn[i] = time.perf_counter() - began
    return times.min(0)


def measure(task: str, backend: str, envs: int) -> list[float]:
    env = mjxctrl.load(task, backend=backend)
    shape = (10 * HORIZON, envs, *env.action_spec().shape)
    many = jax.random.uniform(jax.random.key(0), shape, float, -1, 1)
    few = many[:HORIZON]

    def total(actions: jax.Array, states: mjxctrl.State) -> tuple[jax.Array, mjxctrl.State]:
        states, timesteps = jax.lax.scan(jax.vmap(env.step), states, actions)
        return timesteps.reward.sum(), states

    rollout = jax.jit(total)
    states, _ = jax.jit(jax.vmap(env.reset))(jax.random.split(jax.random.key(0), envs))
    for _ in range(3):  # By then they are on the ground.
        _, states = rollout(few, states)
    gradient = jax.jit(jax.grad(total, has_aux=True))
    short, long = (gradient.lower(x, states).compile() for x in (few, many))
    forward, backward, longer = seconds(
        lambda: rollout(few, states), lambda: short(few, states), lambda: long(many, states)
    )
    memory = [x.memory_analysis().temp_size_in_bytes for x in (short, long)]
    return [backward / forward, longer / backward, memory[1] / memory[0], jacobians(env, states)]


def jacobians(env: mjxctrl.Env, states: mjxctrl.State) -> float:
    def of_one(physics: mjxctrl.Physics) -> jax.Array:
        def step(x: jax.Array) -> jax.Array:
            qpos, qvel, ctrl = jnp.split(x, [model.nq, model.nq + model.nv])
            data = physics.data.replace(qpos=qpos, qvel=qvel, ctrl=ctrl)
            after = physics.replace(data=data).step().data
            return jnp.concatenate([after.qpos, after.qvel])

        data = physics.data
        return jax.jacfwd(step)(jnp.concatenate([data.qpos, data.qvel, data.ctrl]))

    on_host, model = jax.device_get(states), copy.copy(states.physics.mj_model)
    each = (jax.tree.map(lambda x, i=i: x[i], on_host) for i in range(len(states.steps)))
    datas = [env.to_mujoco(state)[1] for state in each]
    a, b = np.zeros((2 * model.nv, 2 * model.nv)), np.zeros((2 * model.nv, model.nu))
    ours = jax.jit(jax.vmap(of_one))
    in_c, in_jax = seconds(
        lambda: [mujoco.mjd_transitionFD(model, x, 1e-6, False, a, b, None, None) for x in datas],
        lambda: ours(states.physics),
    )
    return in_c / in_jax


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("tasks", nargs="*", default=["walker/walk", "humanoid/run"])
    parser.add_argument("--backend", default="kernel", choices=["mjx", "kernel"])
    parser.add_argument("--envs", type=int, default=256)
    options = parser.parse_args()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    print("|", " | ".join(COLUMNS), "|\n|---|--:|--:|--:|--:|")
    for task in options.tasks:
        figures = (f"{x:.1f}" for x in measure(task, options.backend, options.envs))
        print("|", " | ".join([task, *figures]), "|", flush=True)


if __name__ == "__main__":
    main()
