"""Rewrites the table in tasks.md and the picture beside it. Run `make test sweep` first."""

import json
import math
from pathlib import Path

import imageio.v2 as imageio
import jax
import numpy as np

import mjxctrl
from mjxctrl import suite

DOCS = Path(__file__).parent
ERRORS = DOCS.parent / ".cache/errors"
HEADING = "| Task | Tag | Dofs | Actions | Observations | mujoco 64 | mujoco 32 | mjx 64 | mjx 32 |"


def error(name: str, backend: str, dtype: str) -> str:
    record = ERRORS / f"{name}-{backend}-{dtype}.json"
    if not record.exists():
        return "no figure"
    figures = np.quantile(json.loads(record.read_text())["errors"], [0.5, 0.95])
    return " / ".join(f"{x:.0e}".replace("e-0", "e-") if x else "0" for x in figures)


def row(name: str) -> str:
    env = mjxctrl.load(name, backend="mujoco")
    cells = [
        name,
        "benchmarking" if name in mjxctrl.names("benchmarking") else "extra",
        env.task.build().compile().nv,
        env.action_spec().shape[0],
        sum(math.prod(spec.shape) for spec in env.observation_spec().values()),
        *(error(name, x, y) for x in ("mujoco", "mjx") for y in ("float64", "float32")),
    ]
    return f"| {' | '.join(map(str, cells))} |"


def picture(name: str) -> np.ndarray:
    env = mjxctrl.load(name, backend="mujoco")
    return env.render(env.reset(jax.random.key(1))[0], height=160, width=200)


if __name__ == "__main__":
    prose = (DOCS / "tasks.md").read_text().partition(HEADING)[0]
    lines = [HEADING, "|---|---|--:|--:|--:|---|---|---|---|", *map(row, mjxctrl.names("suite"))]
    (DOCS / "tasks.md").write_text(prose + "\n".join(lines) + "\n")
    names = [f"{domain}/{tasks[0]}" for domain, tasks in suite.TASKS_BY_DOMAIN.items()]
    frames = [picture(name) for name in (*names, "quadruped/escape")]
    imageio.imwrite(
        DOCS / "domains.jpg",
        np.vstack([np.hstack(frames[i : i + 5]) for i in range(0, 20, 5)]),
        quality=90,
    )
