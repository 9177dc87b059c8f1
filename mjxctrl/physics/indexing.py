"""Turns element names and column labels into array indices, for any field of a model or data."""

import functools
from collections.abc import Mapping
from typing import Any

import mujoco
import numpy as np

from mjxctrl.errors import UsageError, unknown

_OBJ = mujoco.mjtObj

# The size that counts each kind of element: its name in messages, and MuJoCo's object type.
_KINDS = {
    "nbody": ("body", _OBJ.mjOBJ_BODY),
    "njnt": ("joint", _OBJ.mjOBJ_JOINT),
    "ngeom": ("geom", _OBJ.mjOBJ_GEOM),
    "nsite": ("site", _OBJ.mjOBJ_SITE),
    "ncam": ("camera", _OBJ.mjOBJ_CAMERA),
    "nlight": ("light", _OBJ.mjOBJ_LIGHT),
    "nmesh": ("mesh", _OBJ.mjOBJ_MESH),
    "nhfield": ("heightfield", _OBJ.mjOBJ_HFIELD),
    "ntex": ("texture", _OBJ.mjOBJ_TEXTURE),
    "nmat": ("material", _OBJ.mjOBJ_MATERIAL),
    "npair": ("pair", _OBJ.mjOBJ_PAIR),
    "neq": ("equality", _OBJ.mjOBJ_EQUALITY),
    "ntendon": ("tendon", _OBJ.mjOBJ_TENDON),
    "nactuator": ("actuator", _OBJ.mjOBJ_ACTUATOR),
    "nsensor": ("sensor", _OBJ.mjOBJ_SENSOR),
    "nnumeric": ("numeric", _OBJ.mjOBJ_NUMERIC),
    "nkey": ("keyframe", _OBJ.mjOBJ_KEY),
}

# Axes on which an element owns a run of rows: the kind of owner, and where each run starts.
_RUNS = {
    "nq": ("njnt", "jnt_qposadr"),
    "nv": ("njnt", "jnt_dofadr"),
    "na": ("nactuator", "actuator_actadr"),
    "nu": ("nactuator", "actuator_ctrladr"),
    "nout": ("nactuator", "actuator_outadr"),
    "nsensordata": ("nsensor", "sensor_adr"),
    "nnumericdata": ("nnumeric", "numeric_adr"),
    "nhfielddata": ("nhfield", "hfield_adr"),
    "nwrap": ("ntendon", "tendon_adr"),
    "nmocap": ("nbody", "body_mocapid"),
}
# On these a run of one row reads as that row; on the others it keeps its axis, as in dm_control.
_USUALLY_ONE_ROW = ("nu", "nout", "nmocap")


class Axis:
    """The labels along one axis of a field."""

    def __init__(self, kind: str, labels: Mapping[str, int | slice]):
        self.kind, self.labels = kind, labels

    def resolve(self, key: Any) -> Any:
        """A name, or any nesting of names, as an index; any other key as it is."""
        if isinstance(key, str):
            if key not in self.labels:
                raise unknown(self.kind, str(key), self.labels)
            return self.labels[key]
        if not isinstance(key, list | tuple | np.ndarray):
            return key
        keys = np.asarray(key)
        if keys.dtype.kind != "U":
            return keys if keys.size else keys.astype(int)
        found = [self.resolve(name) for name in keys.flat]
        if any(isinstance(rows, slice) for rows in found):
            return np.r_[tuple(found)]
        return np.reshape(found, keys.shape)

    def names(self, length: int) -> list[str]:
        """The label of each position, empty where there is none."""
        names = np.full(length, "", object)
        for name, rows in self.labels.items():
            names[rows] = name
        return names.tolist()


class Index:
    """The names in one compiled model."""

    def __init__(self, model: mujoco.MjModel):
        self._model = model
        self._rows: dict[str, Axis] = {}

    def resolve(self, field: str, key: Any) -> tuple[Any, ...]:
        """`key` with its names and labels replaced by indices into `field`."""
        row, *columns = key if isinstance(key, tuple) and key else (key,)
        if row is Ellipsis:
            return (row, *map(self.columns(field).resolve, columns))
        return (self.rows(field).resolve(row), *map(self.columns(field).resolve, columns))

    def rows(self, field: str) -> Axis:
        size = _extents().get(field, ("",))[0]
        if size not in self._rows:
            self._rows[size] = self._make_rows(size)
        return self._rows[size]

    def columns(self, field: str) -> Axis:
        return _columns(field)

    def table(self, field: str, values: np.ndarray) -> str:
        """`values` of one environment's `field`, a labelled row a line."""
        if values.ndim == 0 or values.size == 0:
            return f"{field}: {values}"
        cells = [[f"{x:.4g}" for x in np.ravel(row).astype(float)] for row in values]
        names = self.rows(field).names(len(values))
        left = [field] + [f"{i:>{len(str(len(names)))}} {name}" for i, name in enumerate(names)]
        cells.insert(0, self.columns(field).names(len(cells[0])))
        margin, width = max(map(len, left)), max(len(x) for row in cells for x in row) + 2
        lines = (
            start.ljust(margin) + "".join(x.rjust(width) for x in row)
            for start, row in zip(left, cells, strict=True)
        )
        return "\n".join(line.rstrip() for line in lines)

    def _make_rows(self, size: str) -> Axis:
        owners, address_field = _RUNS.get(size, (size, None))
        if owners not in _KINDS:
            return Axis("row name", {})
        kind, object_type = _KINDS[owners]
        count = getattr(self._model, owners)
        names = [mujoco.mj_id2name(self._model, object_type, i) for i in range(count)]
        if address_field is None:
            return Axis(kind, {name: i for i, name in enumerate(names) if name})
        labels: dict[str, int | slice] = {}
        end = getattr(self._model, size)
        starts = getattr(self._model, address_field).tolist()
        for name, start in zip(reversed(names), reversed(starts), strict=True):
            if start < 0:
                continue
            if name:
                one_row = size in _USUALLY_ONE_ROW and end - start == 1
                labels[name] = start if one_row else slice(start, end)
            end = start
        return Axis(kind, dict(reversed(labels.items())))


def check_index(field: str, shape: tuple[int, ...], index: tuple[Any, ...]) -> None:
    """Raises if `index` does not fit; JAX itself would clamp it without a word."""
    try:
        np.broadcast_to(False, shape)[index]
    except IndexError as error:
        raise UsageError(f"Bad index for {field}, of shape {shape}: {error}.") from None


@functools.cache
def _columns(field: str) -> Axis:
    width = _extents().get(field, ())[1:]
    labels: list[str] = []
    if field.endswith("rgba"):
        labels = list("rgba")
    elif field.endswith("quat"):
        labels = ["qw", "qx", "qy", "qz"]
    elif width == (9,):
        labels = [row + column for row in "xyz" for column in "xyz"]
    elif width == (3,):
        labels = list("xyz")
    return Axis(f"column of {field}", {label: i for i, label in enumerate(labels)})


@functools.cache
def _extents() -> dict[str, tuple[Any, ...]]:
    """The symbolic shape of every array field, such as ("nbody", 3), from MuJoCo's own tables."""
    from mujoco.introspect.structs import STRUCTS  # Takes 0.2 s, so not on import.

    fields = (*STRUCTS["mjModel"].fields, *STRUCTS["mjData"].fields)
    return {f.name: f.array_extent for f in fields if getattr(f, "array_extent", None)}
