"""Finds the name that an element's handle has in a compiled model."""

import itertools

import mujoco

from mjxctrl.errors import UsageError
from mjxctrl.mjcf import elements, handles
from mjxctrl.mjcf.elements import KIND_OF, KINDS, Element

Namespaces = list[str]
Layout = dict[mujoco.MjSpec, Namespaces]
"""Where each part of a composed model is. What compiles one keeps this beside it."""


def is_element(value: object) -> bool:
    return type(value) in KIND_OF


def locate(
    element: Element, compiled: mujoco.MjModel, layout: Layout | None = None
) -> tuple[mujoco.mjtObj, str]:
    """The object type and the full name of a handle in a compiled model, which has this layout."""
    if not is_element(element):
        raise UsageError(f"Expected an element, such as a body or a geom; got {element!r}.")
    kind, name = KIND_OF[type(element)], element.name
    if not name:
        raise UsageError(
            f"This {elements.describe(element)} has no name, so it cannot be found in the compiled "
            "model. Name it, or add it to an mjcf.Model, before the model is compiled."
        )
    layout = layout or {}
    spec = next(
        (x for x in itertools.chain(layout, list(handles.RECORDS)) if owns(x, element)), None
    )
    namespaces = [""] if spec is None else layout.get(spec) or _by_names(spec, compiled)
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


def record_scene(composed: mujoco.MjSpec, layout: Layout) -> None:
    """For `_by_names`."""
    kinds = {*elements.IN_TREE, "actuator", "sensor", "tendon", "equality"}
    if composed.compiler.fusestatic:
        kinds.remove("body")
    if composed.compiler.discardvisual:
        kinds.remove("geom")
    names = frozenset(element.name for kind in kinds for element in KINDS[kind].all(composed))
    scene = handles.Scene(composed.modelname, names)
    for spec, namespaces in layout.items():
        handles.RECORDS[spec].namespaces[scene] = namespaces


def _by_names(spec: mujoco.MjSpec, compiled: mujoco.MjModel) -> Namespaces:
    """For a model that the user compiled from `to_spec()`, and so comes with no layout.

    It may have been copied or extended on the way, so only its names tell where it is from: from
    the largest composition under its name, all of whose elements it has.
    """
    title, *rest = compiled.names.decode().split("\0")
    scenes = {scene for x in list(handles.RECORDS.values()) for scene in x.namespaces}
    names, own = set(rest), handles.RECORDS[spec].namespaces
    fitting = [x for x in scenes if x.name == title and x.names <= names]
    most = max((len(x.names) for x in fitting), default=0)
    return next((own[x] for x in fitting if len(x.names) == most and x in own), [])
