"""Copies a spec whole. `MjSpec.copy` leaves out what refers to an element of another model."""

import re
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import mujoco

from mjxctrl.errors import UsageError
from mjxctrl.mjcf import elements
from mjxctrl.mjcf.elements import KINDS, Element


def copy_spec(spec: mujoco.MjSpec) -> mujoco.MjSpec:
    copy = spec.copy()
    for kind in (KINDS[name] for name in elements.REFERRING):
        originals = kind.all(spec)
        if len(kind.all(copy)) == len(originals):
            continue
        copy.delete(copy.add_text())  # Any deletion frees the names of what was left out.
        # The survivors after the first gap are made again too, to keep the order.
        survivors, intact = kind.all(copy), 0
        while intact < len(survivors) and _is_same(originals[intact], survivors[intact]):
            intact += 1
        for survivor in survivors[intact:]:
            copy.delete(survivor)
        paths = _tendon_paths(spec) if kind.name == "tendon" else []
        for index in range(intact, len(originals)):
            clone = _clone(originals[index], copy)
            if paths:
                _thread(originals[index], clone, paths[index])
    return copy


def _is_same(original: Element, survivor: Element) -> bool:
    # The values do not include a tendon's path, so an unnamed one cannot be told from another.
    if isinstance(original, mujoco.MjsTendon) and not original.name:
        return False
    return original.name == survivor.name and elements.same(
        elements.values(original), elements.values(survivor)
    )


def _clone(original: Element, spec: mujoco.MjSpec) -> Element:
    kind = elements.KIND_OF[type(original)].name
    add = getattr(spec, f"add_{kind}")
    has_class = kind in ("pair", "tendon", "equality", "actuator")
    clone = add(spec.find_default(elements.class_name(original))) if has_class else add()
    clone.name, clone.info = original.name, original.info
    for field, value in elements.values(original).items():
        elements.write(clone, field, value)
    if kind in ("actuator", "sensor") and original.plugin.active:
        raise UsageError(
            f"The {elements.describe(original)} uses a plugin, and is not before every {kind} "
            "that refers outside its model. Add those last, or add it to the result of to_spec()."
        )
    return clone


def _tendon_paths(spec: mujoco.MjSpec) -> list[ElementTree.Element]:
    """The tendons as XML, which is the only place where MuJoCo shows an unresolved wrap's name."""
    was_compiled, spec.compiler.savecompiled = spec.compiler.savecompiled, False
    try:
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "model.xml")
            spec.encode(str(file))
            xml = file.read_text(encoding="utf-8")
    except (ValueError, mujoco.FatalError) as error:
        raise UsageError(
            f"A tendon of {spec.modelname!r} refers outside that model, and its path cannot be "
            f"read: {error}. Add the tendon to the result of to_spec() instead."
        ) from None
    finally:
        spec.compiler.savecompiled = was_compiled
    section = re.findall(r"^  <tendon>$.*?^  </tendon>$", xml, re.DOTALL | re.MULTILINE)[0]
    return list(elements.parse_xml(section))


def _thread(original: Element, clone: Element, path: ElementTree.Element) -> None:
    for index, step in enumerate(path):
        wrap = original.path[index]
        if step.tag == "joint":
            made = clone.wrap_joint(step.get("joint"), wrap.coef)
        elif step.tag == "site":
            made = clone.wrap_site(step.get("site"))
        elif step.tag == "geom":
            made = clone.wrap_geom(step.get("geom"), step.get("sidesite", ""))
        else:
            made = clone.wrap_pulley(wrap.divisor)
        for field, value in elements.values(wrap).items():
            elements.write(made, field, value)
