"""Carries a change to a default class to the elements that were made before it.

MuJoCo copies a class into an element when it makes the element. So the classes are recorded each
time a user asks for one, and the difference is applied at the next request or composition.
"""

from xml.etree import ElementTree

import mujoco

from mjxctrl.mjcf import elements, handles, settings
from mjxctrl.mjcf.elements import KINDS, Element

_KINDS = (
    *("joint", "geom", "site", "camera", "light"),
    *("actuator", "tendon", "equality", "pair", "mesh", "material"),
)

Fields = dict[str, elements.Value]


class Defaults:
    def __init__(self, spec: mujoco.MjSpec) -> None:
        self._spec = spec
        self._recorded: dict[str, dict[str, Fields]] = {}  # By class, then kind.
        self._existing: set[Element] = set()
        self.settle()

    def watch(self, default: mujoco.MjsDefault) -> mujoco.MjsDefault:
        """Call before handing a class to the user."""
        self.settle()
        self._recorded.setdefault(default.name, _read(default))
        return default

    def names(self) -> list[str]:
        return [node.attrib["class"] for node in _class_tree(self._spec).iter("default")]

    def settle(self) -> None:
        """Applies what has changed since the last call."""
        members: dict[str, list[tuple[str, Element]]] = {self._spec.default.name: []}
        for kind in _KINDS:
            for element in KINDS[kind].all(self._spec):
                members.setdefault(elements.class_name(element), []).append((kind, element))
        current = {
            name: _read(default)
            for name in members.keys() | self._recorded.keys()
            if (default := self._spec.find_default(name)) is not None
        }
        if any(
            name in current and not elements.same(current[name], before)
            for name, before in self._recorded.items()
        ):
            current = {}
            self._spread(_class_tree(self._spec), {}, {}, members, current)
        self._recorded = current
        self._existing = {
            handles.held(element, self._spec) for group in members.values() for _, element in group
        }

    def _spread(
        self,
        node: ElementTree.Element,
        parent_before: dict[str, Fields],
        parent_after: dict[str, Fields],
        members: dict[str, list[tuple[str, Element]]],
        results: dict[str, dict[str, Fields]],
    ) -> None:
        name = node.attrib["class"]
        default = self._spec.find_default(name)
        before = self._recorded.get(name) or _read(default)
        for kind in parent_before:
            _follow(getattr(default, kind), parent_before[kind], parent_after[kind])
        after = results[name] = _read(default)
        for kind, element in members.get(name, ()):
            # A <freejoint> takes no defaults.
            is_free = kind == "joint" and element.type == mujoco.mjtJoint.mjJNT_FREE
            if element in self._existing and not is_free:
                _follow(element, before[kind], after[kind])
        for child in node.findall("default"):
            self._spread(child, before, after, members, results)


def _read(default: mujoco.MjsDefault) -> dict[str, Fields]:
    return {kind: elements.values(getattr(default, kind)) for kind in _KINDS}


def _follow(element: Element, before: Fields, after: Fields) -> None:
    for field, old in before.items():
        has_changed = not elements.same(old, after[field])
        if has_changed and elements.same(elements.read(element, field), old):
            elements.write(element, field, after[field])


def _class_tree(spec: mujoco.MjSpec) -> ElementTree.Element:
    """The classes as nested <default> elements. A handle does not know its parent class."""
    source, bare = spec.copy(), mujoco.MjSpec()
    for kind in ("key", "text", "numeric", *reversed(elements.REFERRING)):
        for element in KINDS[kind].all(source):
            source.delete(element)
    settings.apply(settings.merge([("", source)]), bare)  # A difference would be warned of.
    bare.worldbody.attach_frame(source.worldbody.add_frame(), "/", "")
    for kind in ("material", "mesh", "hfield", "texture"):
        for element in KINDS[kind].all(bare):
            bare.delete(element)
    (tree,) = elements.parse_xml(bare.to_xml()).findall("default/default")
    for node in tree.iter("default"):
        node.attrib["class"] = node.attrib["class"].removeprefix("/")
    return tree
