"""Turns element names and column labels into array indices, for any field of a model or data."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from types import EllipsisType
from typing import TypeAlias, cast

import jax
import mujoco
import numpy as np

from mjxctrl.errors import UsageError, unknown
from mjxctrl.mjcf import naming
from mjxctrl.mjcf.elements import Element
from mjxctrl.physics.fields import GRAVITY

_OBJ = mujoco.mjtObj

Key: TypeAlias = jax.typing.ArrayLike | str | slice | EllipsisType | Sequence["Key"] | None
"""What NumPy takes as an index, with names in place of any numbers."""
NumpyKey: TypeAlias = int | slice | EllipsisType | np.ndarray | None
Elements: TypeAlias = Element | str | int | Sequence[Element | str | int] | np.ndarray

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

_SIZES = {kind: size for size, (kind, _) in _KINDS.items()}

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
_PREFIXES = (
    "body", "jnt", "dof", "geom", "site", "cam", "light", "mesh", "hfield", "tex", "mat", "pair",
    "eq", "tendon", "ten", "actuator", "sensor", "numeric", "key",
)  # fmt: skip


class Axis:
    """The labels along one axis of a field.

    Attributes:
      names: One for each element, in their order. It is empty for one that has none.
    """

    def __init__(self, kind: str, labels: Mapping[str, int | slice], names: Sequence[str] = ()):
        self.kind, self.labels, self.names = kind, labels, list(names or labels)

    def resolve(self, key: Key) -> NumpyKey:
        """A name, or any nesting of names, as an index; any other key as it is."""
        if isinstance(key, str):
            if key not in self.labels:
                raise unknown(self.kind, str(key), self.labels)
            return self.labels[key]
        if not isinstance(key, list | tuple | np.ndarray):
            return cast(NumpyKey, key)
        keys = np.asarray(key)
        if keys.dtype.kind != "U":
            return keys if keys.size else keys.astype(int)
        found = [cast(int | slice, self.resolve(name)) for name in keys.flat]
        if any(isinstance(rows, slice) for rows in found):
            return np.r_[tuple(found)]
        return np.array(found).reshape(keys.shape)

    convert_key_item = resolve  # dm_control's name for it.

    def by_position(self, length: int) -> list[str]:
        """The label of each position, empty where there is none."""
        names = np.full(length, "", object)
        for name, rows in self.labels.items():
            names[rows] = name
        return names.tolist()


@dataclasses.dataclass(frozen=True)
class Selection:
    """One element, or a list of elements of one kind."""

    index: Index
    size: str | None  # Such as "nbody". An empty list is of any kind.
    names: str | list[str]

    @property
    def kind(self) -> str:
        return _KINDS[self.size][0] if self.size else "element"

    @property
    def fields(self) -> dict[str, str]:
        """This kind's fields, by their names and by those less a prefix such as "geom_"."""
        return _attributes(self.size)

    def rows(self, field: str) -> NumpyKey:
        axis = self.index.rows(field)
        for name in np.atleast_1d(self.names).tolist():
            if name not in axis.labels:
                raise UsageError(f"The {self.kind} {name!r} has no {field}.")
        return axis.resolve(self.names)


class Index:
    """The names in one compiled model.

    Attributes:
      layout: Where the parts are that it was composed of. Whoever compiled it sets this.
    """

    def __init__(self, model: mujoco.MjModel, layout: naming.Layout | None = None):
        self._model, self.layout = model, layout
        self._rows: dict[str, Axis] = {}

    def resolve(self, field: str, key: Key) -> tuple[NumpyKey, ...]:
        """`key` with its names and labels replaced by indices into `field`."""
        row, *columns = key if isinstance(key, tuple) and key else (key,)
        if row is Ellipsis:
            return (row, *map(self.columns(field).resolve, columns))
        return (self.rows(field).resolve(row), *map(self.columns(field).resolve, columns))

    def select(self, elements: Element | Sequence[Element]) -> Selection:
        """From one element of a spec, or a list of them."""
        is_list = isinstance(elements, list | tuple)
        located = [self._locate(x) for x in (elements if is_list else [elements])]
        sizes = list(dict.fromkeys(size for size, _ in located))
        if len(sizes) > 1:
            kinds = " and a ".join(_KINDS[size][0] for size in sizes)
            raise UsageError(f"Bind elements of one kind at a time; got a {kinds}.")
        names = [name for _, name in located]
        return Selection(self, sizes[0] if sizes else None, names if is_list else names[0])

    def ids(self, kind: str, elements: Elements | None) -> tuple[int, ...]:
        """From a name, an element or an id of a kind such as "geom", or a list of them, or all."""
        if (size := _SIZES.get(kind)) is None:
            raise unknown("kind of element", kind, _SIZES)
        if elements is None:
            return tuple(range(getattr(self._model, size)))
        axis, found = self._axis(size), []
        for x in elements if isinstance(elements, list | tuple | np.ndarray) else [elements]:
            if isinstance(x, int | np.integer):
                check_index(axis.kind, (getattr(self._model, size),), (int(x),))
                found.append(int(x) % getattr(self._model, size))
                continue
            own_size, name = (size, x) if isinstance(x, str) else self._locate(x)
            if own_size != size:
                raise UsageError(f"Expected a {axis.kind}; got the {_KINDS[own_size][0]} {name!r}.")
            found.append(cast(int, axis.resolve(name)))
        return tuple(found)

    def _locate(self, element: Element) -> tuple[str, str]:
        if not naming.is_element(element):
            raise UsageError(
                f"Expected an element of a model, such as model.find('geom', 'foot'); got "
                f"{element!r}."
            )
        object_type, name = naming.locate(element, self._model, self.layout)
        for size, (_, known_type) in _KINDS.items():
            if known_type == object_type:
                return size, name
        raise UsageError(f"{type(element).__name__} {name!r} has no fields in a compiled model.")

    def rows(self, field: str) -> Axis:
        if field == GRAVITY:
            return Axis("axis", {"x": 0, "y": 1, "z": 2})
        return self._axis(str(_extents().get(field, ("",))[0]))

    def _axis(self, size: str) -> Axis:
        if size not in self._rows:
            self._rows[size] = self._make_rows(size)
        return self._rows[size]

    def columns(self, field: str) -> Axis:
        return self.rows(field) if field == "M" else _columns(field)

    def table(self, field: str, values: np.ndarray) -> str:
        """`values` of one environment's `field`, a labelled row a line."""
        if values.ndim == 0 or values.size == 0:
            return f"{field}: {values}"
        cells = [[f"{x:.4g}" for x in np.ravel(row).astype(float)] for row in values]
        names = self.rows(field).by_position(len(values))
        left = [field] + [f"{i:>{len(str(len(names)))}} {name}" for i, name in enumerate(names)]
        cells.insert(0, self.columns(field).by_position(len(cells[0])))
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
        names = [mujoco.mj_id2name(self._model, object_type, i) or "" for i in range(count)]
        if address_field is None:
            return Axis(kind, {name: i for i, name in enumerate(names) if name}, names)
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
        if size == "nmocap":
            names = [name for name, start in zip(names, starts, strict=True) if start >= 0]
        return Axis(kind, dict(reversed(labels.items())), names)


def check_index(field: str, shape: tuple[int, ...], index: tuple[NumpyKey, ...]) -> None:
    """Raises if `index` does not fit; JAX itself would clamp it without a word."""
    try:
        np.broadcast_to(False, shape)[index]
    except IndexError as error:
        raise UsageError(f"Bad index for {field}, of shape {shape}: {error}.") from None


@functools.cache
def _attributes(size: str | None) -> dict[str, str]:
    owners = {field: _RUNS.get(str(extent[0]), extent)[0] for field, extent in _extents().items()}
    fields = [field for field in owners if owners[field] in ([size] if size else _KINDS)]
    split = (field.partition("_") for field in reversed(fields))  # A joint's before its dofs'.
    short = {rest: f"{prefix}_{rest}" for prefix, _, rest in split if prefix in _PREFIXES}
    return short | {field: field for field in fields}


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
def _extents() -> dict[str, tuple[str | int, ...]]:
    """The symbolic shape of every array field, such as ("nbody", 3), from MuJoCo's own tables."""
    from mujoco.introspect.structs import STRUCTS  # Takes 0.2 s, so not on import.

    fields = (*STRUCTS["mjModel"].fields, *STRUCTS["mjData"].fields)
    extents = {f.name: f.array_extent for f in fields if getattr(f, "array_extent", None)}
    return extents | {"M": ("nv", "nv"), "substep_xpos": extents["xpos"]}
