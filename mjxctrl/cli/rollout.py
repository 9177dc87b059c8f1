"""`mjxctrl rollout`."""

import contextlib
import functools
import time
from pathlib import Path
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import typer
from rich.console import Console
from rich.progress import track

from mjxctrl import registry
from mjxctrl.cli import common
from mjxctrl.cli.video import Film
from mjxctrl.composer.env import Env, State
from mjxctrl.composer.rollout import random_action
from mjxctrl.timestep import Status

_STEPS_A_CALL = 20
_STEPS_WITHOUT_LIMIT = 1000
_MOST_ENVS = 2**20


class _Episode(NamedTuple):
    """One environment's first episode, so far."""

    state: State
    key: jax.Array
    total_reward: jax.Array
    status: jax.Array
    running: jax.Array


def command(
    task: common.TaskId,
    envs: Annotated[int, typer.Option(min=1, max=_MOST_ENVS, help="Environments at once.")] = 1024,
    seed: common.Seed = 0,
    backend: common.Backend = "mjx",
    video_path: Annotated[
        Path | None, typer.Option("--video", help="Film the first environment: an .mp4 or a .gif.")
    ] = None,
    camera: common.Camera = None,
    as_json: common.AsJson = False,
) -> None:
    """Run one episode of uniform random actions in many environments."""
    common.cache_compilations()
    env, console = registry.load(task, backend=backend), Console(stderr=True)
    length = env.episode_length or _STEPS_WITHOUT_LIMIT
    keys = jax.random.split(jax.random.key(seed), envs)

    stride, film = _STEPS_A_CALL, None
    if video_path:
        film = Film(env, video_path, common.parse_camera(camera), visualize_reward=True)
        stride = film.steps_a_frame

    started = time.perf_counter()
    with console.status(f"Compiling {task}"):
        begin = jax.jit(jax.vmap(functools.partial(_begin, env))).lower(keys).compile()
        advance = jax.jit(jax.vmap(functools.partial(_advance, env), (0, None)), donate_argnums=0)
        compiled = advance.lower(begin.out_info, 0).compile()
    compile_seconds = time.perf_counter() - started

    episodes = jax.block_until_ready(begin(keys))
    seconds = 0.0
    with film or contextlib.nullcontext():
        for done in track(range(0, length, stride), "Stepping", console=console, transient=True):
            if film:
                film.add(jax.tree.map(lambda x: np.array(x[0]), episodes.state))
            started = time.perf_counter()
            episodes = jax.block_until_ready(compiled(episodes, min(stride, length - done)))
            seconds += time.perf_counter() - started
    rate = envs * length / seconds

    returns, status = np.asarray(episodes.total_reward, float), np.asarray(episodes.status)
    flags = {str(f.name): int(n) for f in Status if (n := np.count_nonzero(status & int(f)))}
    if as_json:
        run = {"task": task, "backend": backend, "envs": envs, "seed": seed, "steps": length}
        speed = {"steps_per_second": rate, "compile_seconds": compile_seconds}
        common.print_json(run | {"mean_return": returns.mean()} | speed | {"flags": flags})
        return
    common.print_rows(
        {
            task: f"{envs:,} environments, {length:,} steps, {backend} on {jax.default_backend()}",
            "mean return": f"{returns.mean():.1f} (standard deviation {returns.std():.1f})",
            "steps a second": f"{rate:,.0f}",
            "compile time": f"{compile_seconds:.1f} s",
        }
        | {flag: f"in {count:,} environments" for flag, count in flags.items()}
    )


def _begin(env: Env, key: jax.Array) -> _Episode:
    reset_key, action_key = jax.random.split(key)
    state, _ = env.reset(reset_key)
    return _Episode(state, action_key, jnp.zeros(()), state.status, jnp.array(True))


def _advance(env: Env, episode: _Episode, steps: jax.Array) -> _Episode:
    def step(_: jax.Array, episode: _Episode) -> _Episode:
        key, action_key = jax.random.split(episode.key)
        state, timestep = env.step(episode.state, random_action(env.action_spec(), action_key))
        total_reward = episode.total_reward + episode.running * timestep.reward
        status = episode.status | episode.running * state.status
        return _Episode(state, key, total_reward, status, episode.running & ~timestep.last())

    return jax.lax.fori_loop(0, steps, step, episode)
