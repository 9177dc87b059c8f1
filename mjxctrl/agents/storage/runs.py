"""A run's folder and its configuration. docs/runs.md describes the format."""

import contextlib
import dataclasses
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, TypeVar

import pydantic

from mjxctrl import files
from mjxctrl.agents.algorithms import presets
from mjxctrl.agents.algorithms.agent import Agent
from mjxctrl.agents.interface import Interface
from mjxctrl.agents.settings import Count, Setting, whole
from mjxctrl.agents.storage.identity import Description
from mjxctrl.composer.observation.pixels import Pixels
from mjxctrl.errors import StorageError, UsageError

FORMAT = 3
CONFIG, METRICS, LOCK = "config.json", "metrics.csv", ".lock"

Row = dict[str, int | float]
Record = TypeVar("Record")


@pydantic.with_config(extra="forbid")
@dataclasses.dataclass(frozen=True, kw_only=True)
class Config:
    """`task`, `task_options`, `wrappers` and `environment` are an `identity.Identity`."""

    task: str | None
    task_options: dict[str, pydantic.JsonValue]
    wrappers: dict[Annotated[str, pydantic.Field(pattern="^(action_repeat|frames)$")], Count]
    environment: Description | None  # None if the run did not record it.
    backend: str
    precision: str
    agent: str
    preset: str
    seed: Annotated[int, whole(0, 2**32 - 1)]
    steps: Annotated[int, whole(1, 10**12)]
    settings: dict[str, Setting]
    interface: Interface
    versions: dict[str, str]

    def build_agent(self) -> Agent:
        return presets.build(self.agent, self.interface, self.settings)

    @property
    def steps_an_iteration(self) -> int:
        agent = self.build_agent()
        return agent.envs * agent.unroll

    @property
    def title(self) -> str:
        """The task's id, or else the name of its class."""
        classes = (x for key, x in (self.environment or {}).items() if key.endswith("env.task"))
        return self.task or str(next(classes, "your task"))

    @property
    def choices(self) -> dict[str, object]:
        """All that two runs of one experiment share. Causes come before their effects."""
        options = dict(self.task_options)
        pixels = options.pop("pixels", {})
        assert isinstance(pixels, dict)
        interface = dataclasses.asdict(self.interface)
        interface["observation"] = list(self.interface.observation.items())  # Its order counts.
        return (
            {"task": self.task, "pixels": bool(self.interface.pixels)}
            | {"action_repeat": 1, "frames": None}
            | self.wrappers
            | {f"pixels.{name}": x for name, x in pixels.items()}
            | {f"task.{name}": x for name, x in options.items()}
            | (self.environment or {})
            | {x: getattr(self, x) for x in ("backend", "precision", "agent", "preset")}
            | self.settings
            | {f"interface.{name}": x for name, x in interface.items()}
        )


class _Versioned(pydantic.BaseModel):
    format: Count


class _Options(pydantic.BaseModel):
    """Those that every task takes."""

    tuned: bool = True
    time_limit: float = 1.0
    control_timestep: float | None = None
    flat_observation: bool = False
    contact_slots: int | None = None
    pixels: Pixels | None = None


class NewerFormatError(UsageError):
    """A later release wrote this."""


def read_config(folder: Path) -> Config:
    path = folder / CONFIG
    if not path.is_file():
        raise UsageError(f"{folder} is not a run: it has no {CONFIG}. Give what `--out` was.")
    try:
        version, stored = read_versioned(path)
        if version < 3:  # Only a built-in task as it comes was recorded.
            stored = {"wrappers": {}, "environment": {} if stored.get("task") else None} | stored
        config = validated(Config, stored)
        _Options.model_validate(config.task_options)
        config.build_agent()
    except NewerFormatError:
        raise
    except ValueError as error:
        raise UsageError(
            f"{path} is damaged ({cause_of(error)}). Correct it, or restore it from a copy."
        ) from None
    return config


def write_config(folder: Path, config: Config) -> None:
    stored = {"format": FORMAT} | dataclasses.asdict(config)
    files.replace(folder / CONFIG, f"{json.dumps(stored, indent=2)}\n".encode())


def read_versioned(path: Path) -> tuple[int, dict[str, object]]:
    """A JSON file's format, and its other entries."""
    stored = json.loads(path.read_bytes())
    if (version := validated(_Versioned, stored).format) > FORMAT:
        raise NewerFormatError(
            f"{path} has format {version}, and this mjxctrl reads up to {FORMAT}. Upgrade mjxctrl."
        )
    del stored["format"]
    return version, stored


def validated(kind: type[Record], stored: object) -> Record:
    """Of JSON's types, each field takes only the one that stands for its own."""
    return pydantic.TypeAdapter(kind).validate_json(json.dumps(stored), strict=True)


def cause_of(error: Exception) -> str:
    if not isinstance(error, pydantic.ValidationError):
        return str(error).partition("\n")[0][:200]
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc'][:2])) or 'its content'}: {first['msg']}"


@contextlib.contextmanager
def updating(folder: Path) -> Iterator[None]:
    """For writes during training, whose errors say what has been kept."""
    if not (folder / CONFIG).exists():
        raise StorageError(
            f"{folder} was renamed, moved or deleted during training. Resume the run where it "
            f"is now, from its last checkpoint."
        )
    try:
        with files.writing(folder):
            yield
    except StorageError as error:
        raise StorageError(f"{error} Then --resume goes on from the last checkpoint.") from error
