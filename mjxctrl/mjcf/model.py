"""`Model`: one part of a scene, to which others can be attached."""

import os
from pathlib import Path

import mujoco

from mjxctrl import errors
from mjxctrl.errors import UsageError
from mjxctrl.mjcf import composing, debugging, elements, exporting, handles, naming
from mjxctrl.mjcf.elements import KINDS, Element, Kind
from mjxctrl.mjcf.parts import Part

_UNNAMED = "unnamed_model"
# On the part's own spec these would leave out its attachments.
_REFUSED = {
    "to_zip": "export(path)",
    "to_file": "export(path)",
    "encode": "export(path)",
    "recompile": "compile()",
    "copy_back": "to_spec().copy_back",
    "from_file": "mjcf.from_path",
    "from_string": "mjcf.from_string",
    "from_zip": "mjcf.from_path",
}


class Model:
    """An `MjSpec` whose attachments are recorded, and joined to it only by `to_spec`.

    Other attributes, such as `worldbody`, `option` and `add_actuator`, are those of `spec`.
    """

    _part: Part

    def __init__(self, name: str = _UNNAMED, spec: mujoco.MjSpec | None = None) -> None:
        if not isinstance(name, str) or not isinstance(spec, mujoco.MjSpec | None):
            raise UsageError(
                f"Model takes a name and an MjSpec, as in Model('arm', spec); got {name!r} and "
                f"{spec!r}."
            )
        spec = mujoco.MjSpec() if spec is None else spec
        if name != _UNNAMED or spec.modelname == "MuJoCo Model":
            spec.modelname = name
        object.__setattr__(self, "_part", Part.of(spec))

    @property
    def spec(self) -> mujoco.MjSpec:
        """This model's own elements, without those of the attached models."""
        return self._part.spec

    @property
    def name(self) -> str:
        return self.spec.modelname

    @property
    def default(self) -> mujoco.MjsDefault:
        """The main default class. A change to it reaches the elements that exist already."""
        return self._part.defaults.watch(self.spec.default)

    def find_default(self, name: str) -> mujoco.MjsDefault:
        if (default := self.spec.find_default(name)) is None:
            raise errors.unknown("default class", name, self._part.defaults.names())
        return self._part.defaults.watch(default)

    def add_default(self, name: str, parent: mujoco.MjsDefault | None = None) -> mujoco.MjsDefault:
        """Adds a class that inherits from `parent`, or else from the main one."""
        if self.spec.find_default(name) is not None:
            raise UsageError(f"There is a default class {name!r} already. Use find_default.")
        main = self.default  # Settles earlier changes, so that the new class inherits them.
        return self._part.defaults.watch(self.spec.add_default(name, parent or main))

    def attach(
        self,
        child: "Model | mujoco.MjSpec",
        at: Element | str | None = None,
        *,
        name: str | None = None,
        freejoint: bool = False,
    ) -> mujoco.MjsBody:
        """Attaches `child` at a site or body, by default the world, and returns the new body.

        That body stands for the child's world. It can be moved, and takes joints.
        """
        part = _part_of(child)
        name = part.spec.modelname if name is None else name
        if not isinstance(name, str) or not name or "/" in name:
            raise UsageError(
                f"{name!r} cannot be a namespace. Pass name= a string that is not empty and has "
                "no '/'."
            )
        point = self._attachment_point(at)
        owner = self._owner(point)[1]
        if any(inner is owner for _, inner in part.walk()):
            raise UsageError(
                f"Attaching {name!r} to {owner.spec.modelname!r} would put a model inside itself. "
                "Attach a copy() instead."
            )
        holder = point.parent if isinstance(point, mujoco.MjsSite) else point
        if freejoint and holder is not owner.spec.worldbody:
            raise UsageError(
                f"A free joint must be at the top level, and {name!r} would be inside the body "
                f"{holder.name!r}. Attach it to the world or to a site of the world."
            )
        body = owner.attach(part, point, name)
        if freejoint:
            body.add_freejoint(name=body.name)
        return body

    def detach(self, child: "Model | mujoco.MjSpec") -> None:
        """Removes every attachment of `child`, at any depth, with its attachment body."""
        part = _part_of(child)
        found = [
            (owner, attachment)
            for owner in dict.fromkeys(owner for _, owner in self._part.walk())
            for attachment in owner.attachments
            if attachment.child is part
        ]
        if not found:
            raise self._not_attached(part)
        for owner, attachment in found:
            if attachment in owner.attachments:
                owner.detach(attachment)

    def find(self, kind: str, name: str) -> Element:
        """The element with this name, or with a path such as "leg_1/hip"."""
        if (element := self._lookup(_kind(kind), name)) is None:
            raise errors.unknown(kind, name, self._names(kind))
        return element

    def find_all(self, kind: str, *, attached: bool = True) -> list[Element]:
        """The elements of a kind in the compiled model's order, without the world body."""
        placed = self._part.in_order(_kind(kind).name)
        return [
            handles.held(one.element, one.part.spec)
            for one in placed
            if attached or not one.namespace
        ]

    def name_of(self, element: Element) -> str:
        """The name by which this model refers to an element of its own or of an attached model."""
        namespace, owner = self._owner(element)
        if not element.name or isinstance(element, mujoco.MjsJoint):
            owner.name_elements()
        if not element.name:
            raise UsageError(f"This {elements.describe(element)} has no name. Give it one.")
        return naming.full_name(element, namespace)

    def namespace_of(self, child: "Model | mujoco.MjSpec") -> str:
        """What this model puts before the names in `child`, such as "creature/leg/"."""
        part = _part_of(child)
        namespaces = [namespace for namespace, inner in self._part.walk() if inner is part]
        if not namespaces:
            raise self._not_attached(part)
        return naming.only(namespaces, f"model {part.spec.modelname!r}")

    def copy(self) -> "Model":
        """An independent copy of this model and of everything attached to it."""
        part = self._part.copy()  # Held here, since the spec alone does not keep it alive.
        return Model(spec=part.spec)

    def to_spec(self) -> mujoco.MjSpec:
        """A new spec of this model with everything attached. It holds its asset files."""
        return composing.compose(self._part)

    def compile(self) -> mujoco.MjModel:
        spec = self.to_spec()
        with debugging.explained(self.name):
            return spec.compile()

    def to_xml(self) -> str:
        """The XML of this model with everything attached. It names the files of `export`."""
        return exporting.to_xml(self.to_spec())

    def export(self, path: str | os.PathLike[str]) -> Path:
        """Writes the XML and its assets to a folder or a .zip; returns the file to load."""
        return exporting.export(self.to_spec(), Path(path).expanduser())

    def __getattr__(self, name: str) -> Element:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in _REFUSED:
            raise errors.UnknownFieldError(
                f"MjSpec.{name} knows nothing of attached models. Use {_REFUSED[name]}."
            )
        if not hasattr(mujoco.MjSpec, name):
            raise self._unknown_attribute(name)
        return getattr(self.spec, name)

    def __setattr__(self, name: str, value: object) -> None:
        field = "modelname" if name == "name" else name
        if not getattr(getattr(mujoco.MjSpec, field, None), "fset", None):
            if name in dir(self):
                raise errors.UnknownFieldError(f"A model's {name} cannot be replaced.")
            raise self._unknown_attribute(name)
        setattr(self.spec, field, value)

    def __dir__(self) -> list[str]:
        forwarded = {name for name in dir(mujoco.MjSpec) if not name.startswith("_")}
        return sorted({*super().__dir__(), *forwarded - _REFUSED.keys()})

    def __copy__(self) -> "Model":
        return self.copy()

    def __deepcopy__(self, memo: object) -> "Model":
        return self.copy()

    def __repr__(self) -> str:
        return f"mjcf.Model({self.name!r})"

    def _unknown_attribute(self, name: str) -> errors.UnknownFieldError:
        public = [known for known in dir(self) if not known.startswith("_")]
        return errors.UnknownFieldError(str(errors.unknown("model attribute", name, public)))

    def _not_attached(self, part: Part) -> UsageError:
        return UsageError(
            f"{part.spec.modelname!r} is not attached to {self.name!r}. Pass the very model that "
            "was attached, and not a copy."
        )

    def _lookup(self, kind: Kind, name: str) -> Element | None:
        if not isinstance(name, str):
            raise UsageError(f"The name of a {kind.name} is a string; got {name!r}.")
        for namespace, part in self._part.walk():
            if name.startswith(namespace):
                if kind.name == "joint":
                    part.name_attachment_joints()
                if (element := kind.get(part.spec, name.removeprefix(namespace))) is not None:
                    return handles.held(element, part.spec)
        return None

    def _names(self, kind: str) -> list[str]:
        return [one.name for one in self._part.in_order(kind) if one.element.name]

    def _attachment_point(self, at: Element | str | None) -> Element:
        if at is None:
            return self.spec.worldbody
        if isinstance(at, mujoco.MjsSite | mujoco.MjsBody):
            return at
        if not isinstance(at, str):
            raise UsageError(f"A model is attached at a site or a body; got {at!r}.")
        site, body = (self._lookup(KINDS[kind], at) for kind in ("site", "body"))
        if site is None and body is None:
            raise errors.unknown("site or body", at, self._names("site") + self._names("body"))
        if site is not None and body is not None:
            raise UsageError(
                f"{at!r} is both a site and a body. Pass find('site', {at!r}) or "
                f"find('body', {at!r})."
            )
        return site or body

    def _owner(self, element: Element) -> tuple[str, Part]:
        if not naming.is_element(element):
            raise UsageError(f"Expected an element, such as a body or a geom; got {element!r}.")
        owners = {
            namespace: part
            for namespace, part in self._part.walk()
            if naming.owns(part.spec, element)
        }
        if not owners:
            raise UsageError(
                f"The {elements.describe(element)} is not in {self.name!r} or in a model attached "
                "to it. Attach its model first."
            )
        namespace = naming.only(list(owners), elements.describe(element))
        return namespace, owners[namespace]


def layout_of(model: Model | mujoco.MjSpec) -> naming.Layout:
    """Of what `model.compile()` gives now."""
    return _part_of(model).layout() if isinstance(model, Model) else {model: [""]}


def _kind(name: str) -> Kind:
    if name not in KINDS:
        raise errors.unknown("kind of element", name, KINDS)
    return KINDS[name]


def _part_of(model: Model | mujoco.MjSpec) -> Part:
    if isinstance(model, Model):
        return Part.of(model.spec)
    if isinstance(model, mujoco.MjSpec):
        return Part.of(model)
    raise UsageError(f"Expected an mjcf.Model or an MjSpec; got {model!r}.")
