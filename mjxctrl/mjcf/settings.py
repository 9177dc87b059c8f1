"""Merges the options, and the visual, size and compiler settings, of a scene's models."""

import functools
import operator
from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

import mujoco
from mujoco.introspect import structs

from mjxctrl.errors import UsageError
from mjxctrl.mjcf import elements

Labelled = Sequence[tuple[str, mujoco.MjSpec]]

_FLAGS = ("disableflags", "enableflags", "disableactuator")
# These say how to read one model's own numbers and files, or act on that model alone.
_PER_MODEL = {
    *("degree", "eulerseq", "meshdir", "texturedir", "discardvisual", "fusestatic"),
    *("settotalmass", "conflict", "savecompiled", "savecanonical", "authored", "LRopt"),
}
# Capacities and clipping planes: the widest serves every model.
_SIZES = (
    *("memory", "nemax", "njmax", "nconmax", "nstack", "nkey", "nuserdata", "nuser_body"),
    *("nuser_jnt", "nuser_geom", "nuser_site", "nuser_cam", "nuser_tendon", "nuser_actuator"),
    "nuser_sensor",
)
_WIDEST = dict.fromkeys(_SIZES, max) | {"visual.map.znear": min, "visual.map.zfar": max}


class _Setting(NamedTuple):
    path: str  # From the spec, such as "option.timestep".
    mask: str = ""  # The path of the bits that record which fields an XML file wrote.
    bit: int = 0

    def _place(self, spec: mujoco.MjSpec) -> tuple[object, str]:
        *groups, field = self.path.split(".")
        return functools.reduce(getattr, groups, spec), field

    def read(self, spec: mujoco.MjSpec) -> elements.Value:
        return elements.read(*self._place(spec))

    def write(self, spec: mujoco.MjSpec, value: elements.Value) -> None:
        elements.write(*self._place(spec), value)

    def is_written(self, spec: mujoco.MjSpec) -> bool:
        return bool(self.mask and operator.attrgetter(self.mask)(spec) >> self.bit & 1)


Merged = dict[_Setting, elements.Value]


def _fields(struct: mujoco.MjSpec, path: str, mask: str = "") -> Iterator[_Setting]:
    for bit, field in enumerate(struct.fields):
        if field.name not in _FLAGS and field.name not in _PER_MODEL:
            yield _Setting(f"{path}.{field.name}", mask, bit)


@functools.cache
def _factory_values() -> Merged:
    settings = [
        *_fields(structs.STRUCTS["mjOption"], "option", "authored.option"),
        *_fields(structs.STRUCTS["mjsCompiler"], "compiler", "compiler.authored"),
        *_fields(structs.STRUCTS["mjLROpt"], "compiler.LRopt"),
        *_fields(structs.STRUCTS["mjStatistic"], "stat"),
        *map(_Setting, _SIZES),
    ]
    for group in structs.STRUCTS["mjVisual"].fields:
        path = "visual.global_" if group.name == "global" else f"visual.{group.name}"
        settings += _fields(group.type, path, f"authored.visual_{group.name}")
    blank = mujoco.MjSpec()
    return {setting: setting.read(blank) for setting in settings}


def merge(specs: Labelled) -> Merged:
    """Every setting that one of these models makes. The first is the outermost model."""
    merged: Merged = {}
    for setting, factory in _factory_values().items():
        choices = [
            (label, value)
            for label, spec in specs
            if not elements.same(value := setting.read(spec), factory) or setting.is_written(spec)
        ]
        if not choices:
            continue
        if setting.path in _WIDEST:
            merged[setting] = _WIDEST[setting.path](cast(float, value) for _, value in choices)
            continue
        for label, value in choices:
            if not elements.same(value, choices[0][1]):
                raise _conflict(setting.path, *choices[0], label, value)
        merged[setting] = choices[0][1]
    for label, spec in specs[1:]:
        if spec.compiler.settotalmass > 0:
            raise UsageError(
                f"{label!r} sets compiler.settotalmass, which would rescale the whole scene. "
                "Set it to -1 there, and scale that model's own masses or densities."
            )
    return merged | {_Setting(f"option.{field}"): _join(field, specs) for field in _FLAGS}


def apply(merged: Merged, spec: mujoco.MjSpec) -> None:
    for setting, value in merged.items():
        setting.write(spec, value)


def _join(field: str, specs: Labelled) -> int:
    joined = functools.reduce(operator.or_, (getattr(spec.option, field) for _, spec in specs))
    for label, spec in specs:
        # A flag that this model's XML clears in so many words, and another model sets.
        if contested := getattr(spec.authored, field) & ~getattr(spec.option, field) & joined:
            bit = contested & -contested
            other = next(other for other, rival in specs if getattr(rival.option, field) & bit)
            names = {"disableflags": mujoco.mjtDisableBit, "enableflags": mujoco.mjtEnableBit}
            flag = names[field](bit).name if field in names else f"group {bit.bit_length() - 1}"
            raise _conflict(f"{flag} in option.{field}", label, False, other, True)
    return joined


def _conflict(
    path: str, one: str, value: elements.Value, other: str, other_value: elements.Value
) -> UsageError:
    return UsageError(
        f"{one!r} sets {path} to {value!s}, and {other!r} sets it to {other_value!s}. "
        "A scene has one value: give both models the same."
    )
