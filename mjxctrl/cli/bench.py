"""`mjxctrl bench`."""

import time
from typing import Annotated, NamedTuple

import jax
import numpy as np
import typer
from rich.console import Console

from mjxctrl import memory, registry
from mjxctrl.cli import common, tasks
from mjxctrl.composer.environment import Environment, compiled_task
from mjxctrl.composer.rollout import action_range, rollout
from mjxctrl.composer.state import State
from mjxctrl.errors import UsageError, unknown
from mjxctrl.physics.backends import auto
from mjxctrl.physics.physics import on_backend
from mjxctrl.physics.transforms.options import compiler_options
from mjxctrl.physics.transforms.traces import use_cache
from mjxctrl.timestep import TimeStep

_BACKENDS = ("mjx", "kernel", "mujoco", "warp")
_STATES, _WARM_UP_STEPS, _STEPS_A_CALL = 64, 100, 10
_SECONDS = 1.0  # For each batch size.


class Sample(NamedTuple):
    """Mid-episode states of the `mujoco` backend, actions, and what C makes of the first ones."""

    states: State
    actions: np.ndarray  # (steps, states, ...)
    expected: np.ndarray


class Timing(NamedTuple):
    envs: int
    steps_per_second: float
    compile_seconds: float
    median_error: float
    largest_error: float
    matches: bool

    def __str__(self) -> str:
        return (
            f"{self.envs:>6,} at {self.steps_per_second:>10,.0f} steps a second, "
            f"error {self.median_error:.0e}{'' if self.matches else ', TOO LARGE'}"
        )


def command(
    task: common.TaskId,
    backend: Annotated[
        list[str] | None, typer.Option(help="Repeat it for several. By default, all that can run.")
    ] = None,
    envs: Annotated[
        list[int] | None,
        typer.Option(min=1, max=2**20, help="A batch size. Repeat it for several."),
    ] = None,
    as_json: common.AsJson = False,
) -> None:
    """Check each backend against C MuJoCo on this device, and time it over batch sizes."""
    for name in set(backend or ()) - {*_BACKENDS}:
        raise unknown("backend", name, _BACKENDS)
    common.use_all_cores()
    use_cache()
    has_gpu, device = jax.default_backend() == "gpu", jax.local_devices()[0].device_kind
    sizes = sorted(set(envs or ((16, 1024) if device == "cpu" else (256, 4096, 32768))))
    options = {} if tasks.is_reference(task) else registry.without_camera(task)
    console, sample = Console(stderr=True), _sample(tasks.load(task, "mujoco", **options))  # type: ignore[arg-type]
    timings: dict[str, list[Timing]] = {}
    failures: dict[str, str] = {}
    for name in dict.fromkeys(backend or (x for x in _BACKENDS if has_gpu or x != "warp")):
        try:
            env = tasks.load(task, name, **options)  # type: ignore[arg-type]
            for count in sizes:
                with console.status(f"{name}, {count:,} environments"):
                    timings[name] = [*timings.get(name, ()), _measure(env, sample, count)]
        except (UsageError, jax.errors.JaxRuntimeError) as error:
            failures[name] = " ".join(str(error).split())
    if not timings:
        raise UsageError(" ".join(dict.fromkeys(failures.values())))
    right = {name: xs for name, xs in timings.items() if all(x.matches for x in xs)}
    fastest = max(right, key=lambda x: max(y.steps_per_second for y in right[x]), default=None)
    if as_json:
        figures = {name: [x._asdict() for x in xs] for name, xs in timings.items()}
        results = {"backends": figures, "failures": failures, "fastest": fastest}
        common.print_json({"task": task, "device": device} | results)
    else:
        rows = {name: "\n".join(map(str, xs)) for name, xs in timings.items()}
        rows |= {f"{name} failed": cause for name, cause in failures.items()}
        common.print_rows({task: f"on {device}"} | rows | {"fastest": fastest or "none matches C"})
    if len(right) < len(timings):
        raise typer.Exit(1)


def _sample(env: Environment) -> Sample:
    keys, spec = jax.random.split(jax.random.key(0), _STATES), env.action_spec()
    states = jax.jit(jax.vmap(lambda key: rollout(env, key, steps=_WARM_UP_STEPS)[0]))(keys)
    shape = _STEPS_A_CALL, _STATES, *spec.shape
    actions = np.random.default_rng(0).uniform(*action_range(spec), shape).astype(spec.dtype)
    _, timesteps = jax.jit(jax.vmap(env.step))(states, actions[0])
    return Sample(jax.device_get(states), actions, _outcomes(timesteps))


def _measure(env: Environment, sample: Sample, count: int) -> Timing:
    """The program that is timed is the one that is checked, on all of the sample's states."""

    def batch(first: int) -> tuple[State, np.ndarray]:
        rows = (first + np.arange(count)) % _STATES
        return jax.tree.map(lambda x: x[rows], states), sample.actions[:, rows]

    def advance(states: State, actions: np.ndarray) -> tuple[State, TimeStep]:
        states, timesteps = jax.lax.scan(jax.vmap(env.step), states, actions)
        return states, jax.tree.map(lambda x: x[0, :_STATES], timesteps)

    states = sample.states
    if env.backend != "mujoco":
        states = states.replace(physics=on_backend(states.physics, compiled_task(env).backend))
    state_bytes = sum(x.nbytes for x in jax.tree.leaves(states)) // _STATES
    memory.check_room({"--envs": 3 * count * state_bytes}, 1)
    started = time.perf_counter()
    program = jax.jit(advance, keep_unused=True).lower(*batch(0)).compile(compiler_options())
    compile_seconds = time.perf_counter() - started

    actual = np.vstack([_outcomes(program(*batch(i))[1]) for i in range(0, _STATES, count)])
    errors = auto.relative_errors(actual[:_STATES], sample.expected)
    given, seconds = jax.device_put(batch(0), program.input_shardings[0]), list[float]()
    while sum(seconds) < _SECONDS:
        started = time.perf_counter()
        jax.block_until_ready(program(*given))
        seconds.append(time.perf_counter() - started)
    rate, median = count * _STEPS_A_CALL / min(seconds), float(np.median(errors))
    return Timing(count, rate, compile_seconds, median, errors.max(), auto.is_as_promised(errors))


def _outcomes(timesteps: TimeStep) -> np.ndarray:
    """A row of all the numbers in each time step."""
    leaves, count = jax.device_get(jax.tree.leaves(timesteps)), len(timesteps.step_type)
    return np.hstack([x.reshape(count, x.size // count) for x in leaves], dtype=float)
