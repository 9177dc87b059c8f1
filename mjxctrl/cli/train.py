"""`mjxctrl train`."""

import ast
import os
import sys
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import jax
import typer

from mjxctrl import registry
from mjxctrl.cli import common, tasks
from mjxctrl.cli.trained import make_env
from mjxctrl.errors import UsageError
from mjxctrl.physics.transforms.traces import use_cache

_HOSTS, _PIXELS = "Several hosts", "From pixels"
_FRAMES = 3


class _Vision(NamedTuple):
    """What the flags for pixels ask for. The rest is the resumed run's, or else the default."""

    pixels: dict[str, Any]
    wrappers: dict[str, int]


def command(
    task: Annotated[
        str, typer.Argument(help="A task, file.py:name, or a tag such as benchmarking.")
    ],
    out: Annotated[Path, typer.Option(help="A new folder, for metrics and checkpoints.")],
    agent: Annotated[
        str | None,
        typer.Option(
            help="a3c, ddpg, d4pg, ppo, sac or dsac. The default is dsac, or sac with --set or "
            "--preset."
        ),
    ] = None,
    seed: Annotated[int | None, typer.Option(help="By default 0.")] = None,
    steps: Annotated[
        int | None, typer.Option(help="How many to reach. The default suits the task.")
    ] = None,
    minutes: Annotated[
        float | None, typer.Option(help="End each run sooner, once it has taken so long.")
    ] = None,
    backend: common.RunBackend = None,
    preset: Annotated[str | None, typer.Option(help="default, or paper for 2018's.")] = None,
    changes: Annotated[
        list[str] | None, typer.Option("--set", help="Change a setting: --set discount=0.95.")
    ] = None,
    seeds: Annotated[
        int | None, typer.Option(min=1, max=1000, help="Train this many, from --seed up.")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with the run in --out.")] = False,
    pixels: Annotated[
        bool, typer.Option("--pixels", help="Learn from images alone.", rich_help_panel=_PIXELS)
    ] = False,
    camera: Annotated[
        str | None, typer.Option(help="A name or an index; by default 0.", rich_help_panel=_PIXELS)
    ] = None,
    image_size: Annotated[
        int | None,
        typer.Option(
            min=1, max=1024, help="Pixels a side; by default 84.", rich_help_panel=_PIXELS
        ),
    ] = None,
    renderer: Annotated[
        str | None,
        typer.Option(help="faithful (default), jax for speed, or mujoco.", rich_help_panel=_PIXELS),
    ] = None,
    antialias: Annotated[
        bool,
        typer.Option(
            "--antialias", help="Use jax, with four rays a pixel.", rich_help_panel=_PIXELS
        ),
    ] = False,
    frames: Annotated[
        int | None,
        typer.Option(
            min=1, max=100, help="Images to stack; by default 3.", rich_help_panel=_PIXELS
        ),
    ] = None,
    action_repeat: Annotated[
        int | None,
        typer.Option(
            min=1, max=1000, help="Control steps an action; by default 1.", rich_help_panel=_PIXELS
        ),
    ] = None,
    coordinator: Annotated[
        str | None, typer.Option(help="Host 0's address and a port.", rich_help_panel=_HOSTS)
    ] = None,
    hosts: Annotated[int, typer.Option(min=1, help="How many.", rich_help_panel=_HOSTS)] = 1,
    host: Annotated[
        int, typer.Option(min=0, help="This one's number.", rich_help_panel=_HOSTS)
    ] = 0,
    as_json: common.AsJson = False,
) -> None:
    """Train an agent.

    With a tag or --seeds, each run gets a folder inside --out, finished runs are skipped, and
    unfinished ones go on.
    """
    use_cache()
    settings = dict(map(_parse_setting, changes or []))
    names, is_sweep = _tasks(task), task in registry.TAGS or seeds is not None
    vision = _Vision(
        _given(
            camera=common.parse_camera(camera),
            height=image_size,
            width=image_size,
            antialias=antialias or None,
            renderer=renderer,
        ),
        _given(frames=frames, action_repeat=action_repeat),
    )
    if any(vision) and not pixels:
        raise UsageError(
            "--camera, --image-size, --renderer, --antialias, --frames and --action-repeat need "
            "--pixels."
        )
    _join_hosts(coordinator, hosts, host)
    options: dict[str, Any] = {"agent": agent, "preset": preset, "steps": steps}
    options |= {
        "minutes": minutes,
        "settings": settings,
        "resume": resume or is_sweep,
        "vision": vision if pixels else None,
    }
    if is_sweep:
        kind = ("-paper" if preset == "paper" else "") + ("-pixels" if pixels else "")
        options["agent"] = agent or _agent_of_sweep(out, kind, preset, settings)
        label = options["agent"].lower() + kind
        results = [
            _train(
                name, out / name.rpartition(":")[2] / label / f"seed{i}", backend, seed=i, **options
            )
            for name in names
            for i in range(seed or 0, (seed or 0) + (seeds or 1))
        ]
    else:
        results = [_train(task, out, backend, seed=seed, **options)]
    if as_json:
        common.print_json({"runs": results})
    else:
        rows = {x["out"]: f"return {x['return']:.1f} after {x['steps']:,} steps" for x in results}
        common.print_rows(rows)


def _train(
    task: str, out: Path, backend: str | None, vision: _Vision | None, **options: Any
) -> dict[str, Any]:
    from mjxctrl.agents import train
    from mjxctrl.agents.storage import checkpoints
    from mjxctrl.agents.training import planning

    stored = planning.stored_config(out, options["resume"])
    same: dict[str, Any] = {}
    wrappers = {}
    is_own = tasks.is_reference(task)
    if stored and stored.task == task and not is_own:
        same, wrappers = dict(stored.task_options), dict(stored.wrappers)
    same["backend"] = backend or (stored.backend if stored else None if is_own else "mjx")
    if vision:
        wrappers = (wrappers if "pixels" in same else {"frames": _FRAMES}) | vision.wrappers
        if stored:  # That of a user's own task is recorded with its environment.
            renderer = (stored.environment or {}).get("env.pixels.renderer", "jax")
        else:
            renderer = "jax" if "antialias" in vision.pixels else "faithful"
        same["pixels"] = {"renderer": renderer} | same.get("pixels", {}) | vision.pixels
    train(make_env(task, same, wrappers), out, **options)
    row = checkpoints.read_progress(checkpoints.require_latest(out)).rows[-1]
    return {"task": task, "out": str(out)} | {x: row[x] for x in ("steps", "seconds", "return")}


def _agent_of_sweep(out: Path, kind: str, preset: str | None, settings: dict[str, Any]) -> str:
    """A sweep that SAC began goes on with it, whatever the default has become."""
    from mjxctrl.agents.algorithms import presets

    default = presets.default_agent(preset, settings)
    begun = (x for x in (default, "sac") if any(out.glob(f"**/{x}{kind}/seed*")))
    return next(begun, default)


def _given(**flags: Any) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value is not None}


def _tasks(name: str) -> tuple[str, ...]:
    if name in registry.TAGS:
        return registry.names(name)
    if not tasks.is_reference(name):
        registry.task(name)
    return (name,)


def _parse_setting(change: str) -> tuple[str, Any]:
    name, _, value = change.lower().partition("=")
    try:
        return name.strip(), ast.literal_eval(value.strip().capitalize())  # As True, for true.
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        raise UsageError(
            f"Cannot read --set {change[:80]!r}. Write it like discount=0.95, normalize=false or "
            f"policy_widths=[64,64]."
        ) from None


def _join_hosts(coordinator: str | None, hosts: int, host: int) -> None:
    if (coordinator, hosts, host) == (None, 1, 0):
        return
    if host >= hosts or not (coordinator and coordinator.rpartition(":")[2].isdecimal()):
        raise UsageError(
            "Give every host the same --coordinator ADDRESS:PORT and --hosts N, and its own "
            "--host, from 0 to N - 1."
        )
    jax.distributed.initialize(coordinator, hosts, host, coordinator_bind_address=coordinator)
    # Gloo reports each connection on the process's stdout, which --json keeps for its one object.
    sys.stdout = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
