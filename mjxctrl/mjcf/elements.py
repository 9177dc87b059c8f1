"""The kinds of element in an `MjSpec`, and their fields as plain values."""

import functools
import re
from typing import NamedTuple, TypeAlias
from xml.etree import ElementTree

import mujoco
import numpy as np

# MuJoCo's handles have no common base class. These are the usual ones.
Element: TypeAlias = (
    mujoco.MjsBody | mujoco.MjsJoint | mujoco.MjsGeom | mujoco.MjsSite | mujoco.MjsCamera
    | mujoco.MjsLight | mujoco.MjsActuator | mujoco.MjsSensor | mujoco.MjsTendon
    | mujoco.MjsEquality | mujoco.MjsMaterial | mujoco.MjsKey
)  # fmt: skip


Value: TypeAlias = "float | str | bytes | mujoco.mjtObj | list[Value] | dict[str, Value]"
"""Of a field. `mjtObj` stands for any of MuJoCo's enums."""


class Kind(NamedTuple):
    name: str  # `spec.<name>("hip")` looks one up.
    plural: str  # `spec.<plural>` lists them.
    handle: type
    objtype: mujoco.mjtObj

    def all(self, owner: mujoco.MjSpec | mujoco.MjsBody) -> list[Element]:
        return getattr(owner, self.plural)

    def get(self, spec: mujoco.MjSpec, name: str) -> Element | None:
        return getattr(spec, self.name)(name)


def _kind(title: str, plural: str = "") -> Kind:
    name = title.lower()
    objtype = getattr(mujoco.mjtObj, f"mjOBJ_{title.upper()}")
    return Kind(name, plural or f"{name}s", getattr(mujoco, f"Mjs{title}"), objtype)


KINDS = {
    kind.name: kind
    for kind in (
        _kind("Body", "bodies"),
        *map(_kind, ("Joint", "Geom", "Site", "Camera", "Light", "Actuator", "Sensor", "Tendon")),
        _kind("Equality", "equalities"),
        _kind("Mesh", "meshes"),
        _kind("Flex", "flexes"),
        *map(_kind, ("Material", "Texture", "HField", "Skin", "Pair", "Exclude")),
        *map(_kind, ("Key", "Numeric", "Text", "Tuple")),
    )
}
KIND_OF = {kind.handle: kind for kind in KINDS.values()}
IN_TREE = ("body", "joint", "geom", "site", "camera", "light")
# These refer to other elements by name, and only to kinds that come before them here.
REFERRING = ("flex", "skin", "pair", "exclude", "tendon", "equality", "actuator", "sensor", "tuple")
REFERENCES = (
    *("target", "refsite", "slidersite", "objname", "refname", "name1", "name2"),
    *("geomname1", "geomname2", "bodyname1", "bodyname2"),
)

_NOT_VALUES = {"classname", "compiler", "frame", "id", "info", "name", "parent", "path", "plugin"}


@functools.cache
def field_names(handle: type) -> tuple[str, ...]:
    return tuple(
        name
        for name, member in vars(handle).items()
        if isinstance(member, property) and member.fset and name not in _NOT_VALUES
    )


def read(element: Element, field: str) -> Value:
    """A field's value, detached from MuJoCo's memory."""
    value = getattr(element, field)
    if isinstance(value, np.ndarray):
        return value.tolist()
    if isinstance(value, mujoco.MjsOrientation):
        return values(value)
    return list(value) if type(value).__name__.endswith("Vec") else value


def write(element: Element, field: str, value: Value) -> None:
    if isinstance(value, dict):
        for inner, part in value.items():
            write(getattr(element, field), inner, part)
    elif not same(read(element, field), value):
        setattr(element, field, value)


def values(element: Element) -> dict[str, Value]:
    handle: type = type(element)
    return {field: read(element, field) for field in field_names(handle)}


def same(one: object, other: object) -> bool:
    """Equality under which NaN, MuJoCo's mark for an unset number, equals itself."""
    return one == other or repr(one) == repr(other)


def parse_xml(xml: str) -> ElementTree.Element:
    """Reads what MuJoCo wrote. It leaves line breaks in names, which XML would turn to spaces."""
    escapes = {ord(space): f"&#{ord(space)};" for space in "\t\n\r"}
    return ElementTree.fromstring(re.sub('"[^"]*"', lambda text: text[0].translate(escapes), xml))


def copy_pose(source: Element, target: Element) -> None:
    for field in ("pos", "quat", "alt"):
        write(target, field, read(source, field))
    if source.frame is not None:
        target.set_frame(source.frame)


def class_name(element: Element) -> str:
    is_tendon = isinstance(element, mujoco.MjsTendon)
    return (element.default() if is_tendon else element.classname).name


def describe(element: Element) -> str:
    """Such as "sensor 'speed' (robot.py:12)"."""
    name = f" {element.name!r}" if element.name else ""
    return KIND_OF[type(element)].name + name + (f" ({element.info})" if element.info else "")
