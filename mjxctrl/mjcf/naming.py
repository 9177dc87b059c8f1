"""Finds the name that an element's handle has in a compiled model."""

import dataclasses
import weakref
from collections.abc import Iterable
from typing import Any

import mujoco

from mjxctrl.errors import UsageError
from mjxctrl.mjcf import elements
from mjxctrl.mjcf.elements import KIND_OF, KINDS, Element


@dataclasses.dataclass(frozen=True)
class Scene:
    """What a composed model is recognised by, after it has been compiled, copied or extended."""

    name: str
    names: frozenset[str]


Namespaces = list[str]

# These hold no handle, since a handle would keep its spec alive for ever.
_SCENES: weakref.WeakKeyDictionary[mujoco.MjSpec, dict[Scene, Namespaces]]
_SCENES = weakref.WeakKeyDictionary()
_COMPILED: weakref.WeakKeyDictionary[
    mujoco.MjModel, weakref.WeakKeyDictionary[mujoco.MjSpec, Namespaces]
] = weakref.WeakKeyDictionary()


def is_element(value: Any) -> bool:
    return type(value) in KIND_OF


def locate(element: Element, compiled: mujoco.MjModel) -> tuple[mujoco.mjtObj, str]:
    """The object type and the full name of a handle in a compiled model."""
    if not is_element(element):
        raise UsageError(f"Expected an element, such as a body or a geom; got {element!r}.")
    kind, name = KIND_OF[type(element)], element.name
    if not name:
        raise UsageError(
            f"This {elements.describe(element)} has no name, so it cannot be found in the compiled "
            "model. Name it, or add it to an mjcf.Model, before the model is compiled."
        )
    spec = next((spec for spec in list(_SCENES) if owns(spec, element)), None)
    namespaces = [""] if spec is None else _namespaces(spec, compiled)
    if namespaces:
        name = full_name(element, only(namespaces, elements.describe(element)))
    if not namespaces or mujoco.mj_name2id(compiled, kind.objtype, name) < 0:
        owner = "" if spec is None else f" of {spec.modelname!r}"
        raise UsageError(
            f"The {elements.describe(element)}{owner} is not in this compiled model. Add it, and "
            "attach its model, before calling to_spec() or compile()."
        )
    return kind.objtype, name


def owns(spec: mujoco.MjSpec, element: Element) -> bool:
    # `element.compiler` would not do: under an XML <attach> it belongs to a hidden spec.
    kind = KIND_OF[type(element)]
    if element.name:
        return kind.get(spec, element.name) is element
    return any(candidate is element for candidate in kind.all(spec))


def full_name(element: Element, namespace: str) -> str:
    is_world = isinstance(element, mujoco.MjsBody) and element.name == "world"
    return namespace if namespace and is_world else namespace + element.name


def only(namespaces: Namespaces, what: str) -> str:
    if len(namespaces) > 1:
        raise UsageError(
            f"The {what} is in the scene {len(namespaces)} times, under "
            f"{' and '.join(map(repr, namespaces))}. Attach `model.copy()` for each further "
            "use, or use the full name."
        )
    return namespaces[0]


def register(spec: mujoco.MjSpec) -> None:
    """Marks a spec as a part, whose handles are found only in the scenes composed from it."""
    _SCENES.setdefault(spec, {})


def record_scene(composed: mujoco.MjSpec, parts: Iterable[tuple[str, mujoco.MjSpec]]) -> None:
    kinds = {*elements.IN_TREE, "actuator", "sensor", "tendon", "equality"}
    if composed.compiler.fusestatic:
        kinds.remove("body")
    if composed.compiler.discardvisual:
        kinds.remove("geom")
    names = frozenset(element.name for kind in kinds for element in KINDS[kind].all(composed))
    scene = Scene(composed.modelname, names)
    for spec, namespaces in _by_spec(parts).items():
        _SCENES[spec][scene] = namespaces


def record_compiled(compiled: mujoco.MjModel, parts: Iterable[tuple[str, mujoco.MjSpec]]) -> None:
    _COMPILED[compiled] = weakref.WeakKeyDictionary(_by_spec(parts))


def _by_spec(parts: Iterable[tuple[str, mujoco.MjSpec]]) -> dict[mujoco.MjSpec, Namespaces]:
    grouped: dict[mujoco.MjSpec, Namespaces] = {}
    for namespace, spec in parts:
        grouped.setdefault(spec, []).append(namespace)
    return grouped


def _namespaces(spec: mujoco.MjSpec, compiled: mujoco.MjModel) -> Namespaces:
    if compiled in _COMPILED:
        return _COMPILED[compiled].get(spec, [])
    title, *rest = compiled.names.decode().split("\0")
    names = set(rest)
    known = {scene for scenes in list(_SCENES.values()) for scene in scenes if scene.name == title}
    fitting = [scene for scene in known if scene.names <= names]
    # The scene that accounts for most of the compiled model is the one it was made from.
    most = max((len(scene.names) for scene in fitting), default=0)
    for scene in fitting:
        if len(scene.names) == most and scene in _SCENES[spec]:
            return _SCENES[spec][scene]
    return []
