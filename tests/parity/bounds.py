"""Holds each task's error in one step to what was measured, for each staged moment by itself.

`errors.csv` has the measurements. Each test leaves its own in `.cache/errors`, and
`python -m tests.parity.bounds` copies those into the table. The kernel backend has no rows of its
own, and is held to those of mjx.
"""

import csv
import json
from pathlib import Path

import jax.numpy as jnp
import numpy as np

TABLE = Path(__file__).with_name("errors.csv")
LATEST = Path(__file__).parents[2] / ".cache/errors"
KEY, FIGURES = ("task", "backend", "precision", "moment"), ("median", "p90", "worst")

MARGIN = 20
"""Rounding differs between processors and releases of XLA, and contacts magnify it."""


def check(name, backend, errors, moments):
    """Takes each state's error, at JAX's current precision, and the moment that it belongs to."""
    precision, errors, moments = jnp.result_type(float).name, np.asarray(errors), list(moments)
    path = latest(name, backend, precision)
    path.parent.mkdir(parents=True, exist_ok=True)
    case = [name, backend, precision]
    path.write_text(json.dumps({"case": case, "errors": errors.tolist(), "moments": moments}))

    table, exceeded = read_table(), {}
    case = [name, backend.replace("kernel", "mjx"), precision]
    for moment, figures in summarize(errors, moments).items():
        assert (*case, moment) in table, "No figure yet. Run `python -m tests.parity.bounds`."
        bounds = MARGIN * np.maximum(table[*case, moment], np.finfo(precision).eps)
        if not (figures <= bounds).all():
            exceeded[moment] = f"{FIGURES} are {figures}, and must be within {bounds}"
    assert not exceeded


def latest(name, backend, precision):
    return LATEST / f"{name}-{backend}-{precision}.json"


def summarize(errors, moments):
    errors, labels = np.asarray(errors), np.asarray(moments)
    return {x: np.quantile(errors[labels == x], [0.5, 0.9, 1]) for x in sorted(set(moments))}


def read_table():
    with TABLE.open() as file:
        return {
            tuple(row[x] for x in KEY): [float(row[x]) for x in FIGURES]
            for row in csv.DictReader(file)
        }


def write_table():
    table = read_table()
    for path in set(LATEST.rglob("*.json")) - set(LATEST.rglob("*-kernel-*")):
        record = json.loads(path.read_text())
        case = tuple(record["case"])
        table = {key: x for key, x in table.items() if key[:-1] != case}
        for moment, figures in summarize(record["errors"], record["moments"]).items():
            table[*case, moment] = figures
    rows = [[*key, *(f"{x:.1e}" for x in figures)] for key, figures in sorted(table.items())]
    with TABLE.open("w") as file:
        csv.writer(file, lineterminator="\n").writerows([KEY + FIGURES, *rows])


if __name__ == "__main__":
    write_table()
