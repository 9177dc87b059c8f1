"""The tree of models that attachments make, and the order in which it compiles."""

import itertools
import weakref
from collections.abc import Iterator
from typing import NamedTuple, cast

import mujoco
import numpy as np

from mjxctrl.errors import UsageError
from mjxctrl.mjcf import elements, handles, naming
from mjxctrl.mjcf.copying import copy_spec
from mjxctrl.mjcf.defaults import Defaults
from mjxctrl.mjcf.elements import KINDS, Element

_ALWAYS_NAMED = (*elements.IN_TREE, "actuator", "sensor", "tendon", "equality", "key")


class Attachment(NamedTuple):
    namespace: str  # Such as "leg/", which is also the body's name.
    body: mujoco.MjsBody  # In the parent's spec, where it stays empty but for the user's additions.
    child: "Part"


class Placed(NamedTuple):
    namespace: str
    part: "Part"
    element: Element

    @property
    def name(self) -> str:
        return naming.full_name(self.element, self.namespace)


class Part:
    """One model's own spec, and what is attached to it."""

    def __init__(self, spec: mujoco.MjSpec) -> None:
        self.spec = spec
        self.attachments: list[Attachment] = []
        self.defaults = Defaults(spec)
        reference = weakref.ref(self)
        handles.RECORDS.setdefault(spec, handles.SpecRecord(reference)).part = reference

    @staticmethod
    def of(spec: mujoco.MjSpec) -> "Part":
        """The same for as long as a model has it, however many times the spec is passed."""
        record = handles.RECORDS.get(spec)
        return cast(Part | None, record.part() if record else None) or Part(spec)

    def walk(self, namespace: str = "") -> Iterator[tuple[str, "Part"]]:
        """This part and all that are attached to it, depth first, with their namespaces."""
        yield namespace, self
        for attachment in self.attachments:
            yield from attachment.child.walk(namespace + attachment.namespace)

    def layout(self) -> naming.Layout:
        """The namespaces of this part and of each that is attached to it."""
        layout: naming.Layout = {}
        for namespace, part in self.walk():
            layout.setdefault(part.spec, []).append(namespace)
        return layout

    def copy(self) -> "Part":
        self.check_attachments()
        self.defaults.settle()
        copy = Part(copy_spec(self.spec))
        copy.attachments = [
            Attachment(namespace, copy.spec.body(namespace), child.copy())
            for namespace, _, child in self.attachments
        ]
        return copy

    def attach(self, child: "Part", at: Element, name: str) -> mujoco.MjsBody:
        self.name_attachment_joints()  # This frees their names for the new body's joints.
        taken = {body.name.partition("/")[0] for body in self.spec.bodies if "/" in body.name}
        numbered = (f"{name}_{number}" for number in itertools.count(1))
        name = next(free for free in itertools.chain([name], numbered) if free not in taken)
        if isinstance(at, mujoco.MjsSite):
            body = at.parent.add_body(name=f"{name}/")
            _move_to_site(body, at)
        else:
            body = at.add_body(name=f"{name}/")
        self.attachments.append(Attachment(body.name, body, child))
        return body

    def detach(self, attachment: Attachment) -> None:
        self.attachments.remove(attachment)
        if not naming.owns(self.spec, attachment.body):
            return
        inside = attachment.body.find_all("body")
        self.attachments = [kept for kept in self.attachments if kept.body not in inside]
        # Deleting a body makes MuJoCo share the keyframes out among all this spec's joints, but
        # ours leave out those of attachment bodies. So it is shown empty ones.
        keys = [(key, elements.values(key)) for key in self.spec.keys]
        for key, _ in keys:
            clear_vectors(key)
        self.spec.delete(attachment.body)
        for key, values in keys:
            for field, value in values.items():
                elements.write(key, field, value)

    def check_attachments(self) -> None:
        for namespace, body, _ in self.attachments:
            if self.spec.body(namespace) is not body:
                raise UsageError(
                    f"The attachment body {namespace!r} of {self.spec.modelname!r} was renamed or "
                    "deleted. Use detach(child) to remove a model, and attach(child, name=...) to "
                    "choose its name."
                )

    def name_elements(self) -> None:
        """Gives every element that can be bound a name of its own, for good."""
        self.name_attachment_joints()
        for kind in (KINDS[name] for name in _ALWAYS_NAMED):
            names = (f"/unnamed_{kind.name}_{number}" for number in itertools.count())
            for element in kind.all(self.spec):
                if not element.name:
                    element.name = next(n for n in names if kind.get(self.spec, n) is None)

    def name_attachment_joints(self) -> None:
        """A joint on the body "leg/" is called "leg/" if it had no name, and "leg/x/" for "x"."""
        for namespace, body, _ in self.attachments:
            for index, joint in enumerate(body.joints):
                if (old := joint.name).startswith(namespace):
                    continue
                if old:
                    joint.name = f"{namespace}{old}/"
                    _redirect_joint(self.spec, old, joint.name)
                elif self.spec.joint(namespace) is None:
                    joint.name = namespace
                else:
                    joint.name = f"{namespace}unnamed_joint_{index}/"

    def needs_world(self) -> bool:
        """Whether it has a free or mocap body, which MuJoCo allows only directly in the world."""
        return any(map(_needs_world, self.spec.worldbody.bodies)) or any(
            attachment.child.needs_world() for attachment in self.attachments
        )

    def in_order(self, kind: str) -> list[Placed]:
        """The elements of this part and its attachments, in the order of the compiled model."""
        if kind not in elements.IN_TREE:
            return [
                Placed(namespace, part, element)
                for namespace, part in self.walk()
                for element in KINDS[kind].all(part.spec)
            ]
        bodies = list(_descend(self.worlds("")))
        if kind == "body":
            return [pieces[0] for pieces in bodies[1:]]
        return [
            Placed(namespace, part, element)
            for pieces in bodies
            for namespace, part, body in pieces
            for element in KINDS[kind].all(body)
        ]

    def worlds(self, namespace: str) -> list[Placed]:
        """Its world body, and those whose contents composition puts directly into it."""
        worlds = [Placed(namespace, self, self.spec.worldbody)]
        for attachment in self.attachments:
            if attachment.child.needs_world():
                worlds += attachment.child.worlds(namespace + attachment.namespace)
        return worlds


def _descend(pieces: list[Placed]) -> Iterator[list[Placed]]:
    """Each compiled body, as the bodies whose contents it holds, depth first."""
    yield pieces
    for namespace, part, body in pieces:
        attached = {attachment.body: attachment for attachment in part.attachments}
        for inner in body.bodies:
            inner_pieces = [Placed(namespace, part, inner)]
            if (attachment := attached.get(inner)) and not attachment.child.needs_world():
                inner_pieces += attachment.child.worlds(namespace + attachment.namespace)
            yield from _descend(inner_pieces)


def is_free(body: mujoco.MjsBody) -> bool:
    return any(joint.type == mujoco.mjtJoint.mjJNT_FREE for joint in body.joints)


def _needs_world(body: mujoco.MjsBody) -> bool:
    return bool(body.mocap) or is_free(body)


KEY_VECTORS = ("qpos", "qvel", "act", "ctrl", "mpos", "mquat", "plastic")


def clear_vectors(key: mujoco.MjsKey) -> None:
    for field in KEY_VECTORS:
        elements.write(key, field, [])


def _move_to_site(body: mujoco.MjsBody, site: mujoco.MjsSite) -> None:
    elements.copy_pose(site, body)
    start, end = np.reshape(site.fromto, (2, 3))
    if not np.isnan(start[0]):
        body.pos = (start + end) / 2
        body.alt.type, body.alt.zaxis = mujoco.mjtOrientation.mjORIENTATION_ZAXIS, start - end


def _redirect_joint(spec: mujoco.MjSpec, old: str, new: str) -> None:
    transmissions = (mujoco.mjtTrn.mjTRN_JOINT, mujoco.mjtTrn.mjTRN_JOINTINPARENT)
    references = [(one, "target") for one in spec.actuators if one.trntype in transmissions]
    references += [
        (one, "objname") for one in spec.sensors if one.objtype == mujoco.mjtObj.mjOBJ_JOINT
    ]
    references += [
        (one, field)
        for one in spec.equalities
        if one.type == mujoco.mjtEq.mjEQ_JOINT
        for field in ("name1", "name2")
    ]
    for element, field in references:
        if getattr(element, field) == old:
            setattr(element, field, new)
