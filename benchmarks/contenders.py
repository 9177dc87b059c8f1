"""The simulators that are compared. Each is a function that takes a turn."""

import contextlib
import importlib.util
import math
import multiprocessing
import os
import subprocess
import sys
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path

import jax
import mujoco
import numpy as np
from mujoco.batch import Batch

import mjxctrl
from mjxctrl import registry
from mjxctrl.composer.environment import compiled_task
from mjxctrl.physics.physics import on_backend, overrides_of
from mjxctrl.physics.transforms.platforms import usable_cores

WARM_UP_STEPS = 100
SHORTEST_TURN = 0.3  # Seconds.

Run = Callable[[], int]
"""Takes some steps and returns how many, over all environments."""


class Start:
    """A batch of mid-episode states, and actions to take from them."""

    def __init__(self, task: str, envs: int, steps: int, **arguments: object):
        self.task, self.envs = task, envs
        self.arguments = registry.without_camera(task) | arguments
        self.env = mjxctrl.load(task, backend="mujoco", **self.arguments)
        # A composed task is slow to warm up, so its batch repeats a few states.
        distinct = envs if task in mjxctrl.names("suite") else min(envs, 32)
        keys = jax.random.split(jax.random.key(0), distinct)
        warm_up = jax.vmap(lambda key: mjxctrl.rollout(self.env, key, steps=WARM_UP_STEPS)[0])
        states = jax.device_get(jax.jit(warm_up)(keys))
        self.states = jax.tree.map(lambda x: x[np.arange(envs) % distinct], states)
        spec = self.env.action_spec()
        low, high = np.maximum(spec.minimum, -1), np.minimum(spec.maximum, 1)
        self.actions = np.random.default_rng(0).uniform(low, high, (steps, envs, *spec.shape))

    def moment(self, i: int) -> tuple[mujoco.MjModel, mujoco.MjData]:
        return self.env.to_mujoco(jax.tree.map(lambda x: x[i], self.states))


def jitted(
    start: Start, steps: int | None = None, physics_alone: bool = False, **options: object
) -> Run:
    def step_physics(state: mjxctrl.State, action: jax.Array) -> tuple[mjxctrl.State, None]:
        physics = state.physics.named.data.ctrl.at[:].set(action)
        return state.replace(physics=physics.step(compiled_task(env).substeps)), None

    env, states = mjxctrl.load(start.task, **start.arguments, **options), start.states
    if env.backend != "mujoco":  # As `from_mujoco` would, with nothing more to compile.
        states = states.replace(physics=on_backend(states.physics, compiled_task(env).backend))
    actions = start.actions[:steps].astype(env.action_spec().dtype)
    step = jax.vmap(step_physics if physics_alone else env.step)
    scan = jax.jit(lambda *given: jax.lax.scan(step, *given), keep_unused=True)
    episode = scan.lower(states, actions).compile()
    given = jax.device_put((states, actions), episode.input_shardings[0])

    def run() -> int:
        jax.block_until_ready(episode(*given))
        return len(actions) * start.envs

    return run


def stock(start: Start) -> Run | None:
    try:
        return jitted(start, 1 if jax.default_backend() == "cpu" else None, tuned=False)
    except ValueError as refusal:
        print(f"{start.task}: {refusal}", file=sys.stderr)
        return None


def c_batch(start: Start) -> Run:
    model, _ = start.moment(0)
    batch, physics = Batch(model, start.envs, usable_cores()), start.states.physics
    substeps = round(start.env.control_timestep / model.opt.timestep)

    def run() -> int:
        for name in ("qpos", "qvel", "act", "qacc_warmstart"):
            batch.bind(name)[...] = getattr(physics.data, name)
        for action in start.actions:
            batch.ctrl = action.reshape(start.envs, -1)
            batch.step(nstep=substeps, stage=mujoco.mjtStage.mjSTAGE_VEL)
        return len(start.actions) * start.envs

    # Each has its own scenery, but for terrain, which a batch shares.
    for name in overrides_of(physics).keys() - {"hfield_data"}:
        batch.expand(name)[...] = overrides_of(physics)[name]
    return run


def reference(start: Start) -> Run | None:
    if not importlib.util.find_spec("dm_control"):
        return None
    from dm_control import suite

    env = suite.load(*start.task.split("/"), task_kwargs={"time_limit": math.inf, "random": 0})
    env.reset()
    moments = [start.moment(i)[1] for i in range(min(start.envs, 32))]

    def run() -> int:
        for i, data in enumerate(moments):
            env.physics.set_state(np.concatenate([data.qpos, data.qvel, data.act]))
            env.physics.forward()
            for action in start.actions[:, i]:
                env.step(action)
        return len(start.actions) * len(moments)

    return run


def peer(name: str, python: str, start: Start) -> Run | None:
    """A contender that another Python runs, if that has it and it has the task."""
    sizes = map(str, (start.envs, len(start.actions), WARM_UP_STEPS, usable_cores()))
    command = [python, Path(__file__).with_name("peers.py"), name, start.task, *sizes]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)

    def run() -> int:
        process.stdin.write(b"\n")
        return int(process.stdout.readline())

    return run if process.stdout.readline() else None


def one_core(start: Start, backend: str) -> Run | None:
    """mjxctrl, in a process that is held to one core of the several there are."""
    if usable_cores() == 1 or jax.default_backend() != "cpu" or sys.platform != "linux":
        return None
    ours, theirs = multiprocessing.Pipe()
    args = theirs, start.task, start.envs, len(start.actions), backend
    multiprocessing.get_context("spawn").Process(target=_serve, args=args, daemon=True).start()
    theirs.close()
    ours.recv()

    def run() -> int:
        ours.send("turn")
        return ours.recv()

    return run


def _serve(pipe: Connection, task: str, envs: int, steps: int, backend: str) -> None:
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    mjxctrl.use_cache()
    run = jitted(Start(task, envs, steps), backend=backend)
    pipe.send("ready")
    with contextlib.suppress(EOFError):  # The benchmark is over.
        while pipe.recv():
            pipe.send(take_turn(run))


def rivals(peers: str, backend: str) -> dict[str, Callable[[Start], Run | None]]:
    return {
        "mjxctrl on one core": lambda start: one_core(start, backend),
        "mjx backend": lambda start: jitted(start, backend="mjx"),
        "kernel backend": lambda start: jitted(start, backend="kernel"),
        "stock MJX": stock,
        "mujoco backend": lambda start: jitted(start, backend="mujoco"),
        "mujoco.batch": c_batch,
        "dm_control": reference,
        "EnvPool": lambda start: peer("envpool", peers, start),
        "Playground": lambda start: peer("mujoco_playground", peers, start),
    }


def take_turn(run: Run) -> int:
    began, steps = time.perf_counter(), run()
    while time.perf_counter() - began < SHORTEST_TURN:
        steps += run()
    return steps


def best_rates(runs: dict[str, Run], turns: int) -> dict[str, float]:
    """Steps a second in each one's best turn."""
    rates = dict.fromkeys(runs, 0.0)
    for turn in range(1 + turns):  # The first one warms up.
        for name, run in runs.items():
            began, steps = time.perf_counter(), take_turn(run)
            seconds = time.perf_counter() - began
            rates[name] = max(rates[name], steps / seconds) if turn else 0.0
    return rates
