"""One episode in each of many environments, for `rollout` and `eval`."""

import contextlib
import functools
import sys
import time
from pathlib import Path
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import typer
from rich.console import Console
from rich.progress import track

from mjxctrl import memory
from mjxctrl.cli import common
from mjxctrl.cli.video import Film
from mjxctrl.composer.environment import Environment, before_first, compiled_task
from mjxctrl.composer.rollout import Policy, random_action, scored_steps
from mjxctrl.composer.state import State
from mjxctrl.physics.physics import most_contacts
from mjxctrl.physics.transforms import cores
from mjxctrl.physics.transforms.batching import padded
from mjxctrl.physics.transforms.options import compiler_options
from mjxctrl.timestep import Status, TimeStep

_STEPS_A_CALL = 20

Count = Annotated[int, typer.Option(min=1, max=2**20, help="How many, all run at once.")]
Video = Annotated[Path | None, typer.Option(help="Film the first episode: an .mp4 or a .gif.")]


class Results(NamedTuple):
    returns: np.ndarray  # (episodes,), or (episodes, players).
    flags: dict[str, int]  # How many episodes raised each.
    steps_per_second: float
    compile_seconds: float

    def rows(self) -> dict[str, str]:
        players = self.returns.reshape(len(self.returns), -1).T
        means = "\n".join(f"{x.mean():.1f} (standard deviation {x.std():.1f})" for x in players)
        label = "mean return" if self.returns.ndim == 1 else "mean return by player"
        return {label: means} | {x: f"in {n:,} episodes" for x, n in self.flags.items()}


class _Episode(NamedTuple):
    """One environment's first episode, so far."""

    state: State
    timestep: TimeStep
    key: jax.Array
    total_reward: jax.Array
    status: jax.Array
    most_contacts: jax.Array
    running: jax.Array


def run(
    env: Environment,
    policy: Policy | None,
    count: int,
    seed: int,
    video: Path | None,
    camera: str | None,
) -> Results:
    """Without a policy, the actions are uniform."""
    console, length = Console(stderr=True), scored_steps(env)
    # Equal shares never pass from one core to another.
    keys = padded(jax.random.split(jax.random.key(seed), count), cores.sharing(count))
    film = Film(env, video, common.parse_camera(camera), visualize_reward=True) if video else None
    stride = film.steps_a_frame if film else _STEPS_A_CALL

    started = time.perf_counter()
    with console.status("Compiling"):
        begin = jax.jit(
            jax.vmap(compiled_task(env).backend.parallel(functools.partial(_begin, env)))
        )
        shapes, shares = jax.tree.leaves(begin.eval_shape(keys)), cores.sharing(count)
        # A step holds the old states and the new.
        needed = 2 * sum(x.size * x.dtype.itemsize for x in shapes) // shares
        memory.check_room({"--envs or --episodes": needed}, shares)
        episodes = begin(keys)
        advance = jax.vmap(functools.partial(_advance, env, policy), (0, None))
        places = jax.tree.map(lambda x: x.sharding, episodes)
        jitted = jax.jit(advance, donate_argnums=0, out_shardings=places)
        compiled = jitted.lower(episodes, 0).compile(compiler_options())
        needed = compiled.memory_analysis().temp_size_in_bytes  # type: ignore[union-attr]
        memory.check_room({"--envs or --episodes": needed}, shares)
    compile_seconds = time.perf_counter() - started

    episodes = jax.block_until_ready(compiled(episodes, 1))  # The first step resets.
    seconds = 0.0
    with film or contextlib.nullcontext():
        for done in track(range(0, length, stride), "Stepping", console=console, transient=True):
            if film and episodes.running[0]:
                film.add(jax.tree.map(lambda x: np.array(x[0]), episodes.state))
            started = time.perf_counter()
            episodes = jax.block_until_ready(compiled(episodes, min(stride, length - done)))
            seconds += time.perf_counter() - started

    returns = np.asarray(episodes.total_reward, float)[:count]
    status = np.asarray(episodes.status)[:count]
    flags = {str(f.name): int(n) for f in Status if (n := np.count_nonzero(status & int(f)))}
    if Status.CONTACT_OVERFLOW.name in flags:
        advice = compiled_task(env).backend.advice_on_overflow(int(episodes.most_contacts.max()))
        print(f"mjxctrl: Some contacts were dropped. {advice}", file=sys.stderr)
    return Results(returns, flags, count * length / seconds, compile_seconds)


def _begin(env: Environment, key: jax.Array) -> _Episode:
    reset_key, action_key = jax.random.split(key)
    state, timestep = before_first(env, reset_key)
    return _Episode(
        state, timestep, action_key, timestep.reward, state.status, jnp.int32(0), jnp.array(True)
    )


def _advance(
    env: Environment, policy: Policy | None, episode: _Episode, steps: jax.Array
) -> _Episode:
    def step(_: jax.Array, episode: _Episode) -> _Episode:
        (key, action_key), seen = jax.random.split(episode.key), episode.timestep.observation
        action = policy(seen) if policy else random_action(env.action_spec(), action_key)
        state, timestep = env.step(episode.state, action)
        total_reward = episode.total_reward + episode.running * timestep.reward
        status = episode.status | episode.running * state.status
        most = jnp.maximum(episode.most_contacts, episode.running * most_contacts(state.physics))
        running = episode.running & ~timestep.last()
        return _Episode(state, timestep, key, total_reward, status, most, running)

    return jax.lax.fori_loop(0, steps, step, episode)
