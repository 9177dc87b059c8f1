"""Joins copies of a tree of parts into one spec, the innermost first."""

import collections

import mujoco

from mjxctrl.errors import UsageError
from mjxctrl.mjcf import assets, debugging, elements, keyframes, naming, settings
from mjxctrl.mjcf.copying import copy_spec
from mjxctrl.mjcf.elements import KINDS, Element
from mjxctrl.mjcf.parts import Attachment, Part, is_free


def compose(root: Part) -> mujoco.MjSpec:
    parts = list(root.walk())
    for part in dict.fromkeys(part for _, part in parts):
        part.check_attachments()
        part.defaults.settle()
        part.name_elements()
        _check_free_bodies(part)
    merged = settings.merge(
        [(namespace.rstrip("/") or part.spec.modelname, part.spec) for namespace, part in parts]
    )
    files: dict[str, bytes] = {}
    with debugging.explained(root.spec.modelname):
        composed = _join(root, merged, files)
        _check_references(composed)
        composed.assets = files
        keyframes.add(root, composed)
    naming.record_scene(composed, root.layout())
    return composed


def _join(part: Part, merged: settings.Merged, files: dict[str, bytes]) -> mujoco.MjSpec:
    spec = copy_spec(part.spec)
    spec.copy_during_attach = False
    settings.apply(merged, spec)
    files |= assets.take(spec)
    for key in spec.keys:
        spec.delete(key)
    for attachment in part.attachments:
        child = _join(attachment.child, merged, files)
        _check_references(child)
        _simplify(child, files)
        body = spec.body(attachment.namespace)
        if attachment.child.needs_world():
            frame = spec.worldbody.add_frame()
            elements.copy_pose(body, frame)
            body.fuse = False  # Keyframes read the child's pose from it.
        else:
            frame = body.add_frame()
        _attach(spec, child, frame, attachment.namespace)
    return spec


def _simplify(child: mujoco.MjSpec, files: dict[str, bytes]) -> None:
    """Applies the two settings that a URDF file turns on to that model alone."""
    child.assets = files
    if child.compiler.discardvisual:
        child.discard_visual()
    if child.compiler.fusestatic:
        child.fuse_static()
    child.assets.clear()
    child.compiler.discardvisual = child.compiler.fusestatic = False


def _attach(spec: mujoco.MjSpec, child: mujoco.MjSpec, frame: Element, namespace: str) -> None:
    def census(owner: mujoco.MjSpec) -> collections.Counter[str]:
        return collections.Counter({name: len(kind.all(owner)) for name, kind in KINDS.items()})

    expected = census(spec) + census(child) - collections.Counter(["body"])  # The child's world.
    spec.attach(child, prefix=namespace, frame=frame)
    if lost := expected - census(spec):
        raise UsageError(
            f"MuJoCo left out a {next(iter(lost))} when it attached {namespace!r}. Add that "
            "element to the outermost model instead."
        )


def _check_references(child: mujoco.MjSpec) -> None:
    """MuJoCo's copy drops just what its attachment would: elements that refer to nothing."""
    survivors = child.copy()
    for kind in (KINDS[name] for name in elements.REFERRING):
        if len(kind.all(survivors)) == len(kind.all(child)):
            continue
        kept = {(one.name, *_references(one)) for one in kind.all(survivors)}
        lost = next(one for one in kind.all(child) if (one.name, *_references(one)) not in kept)
        names = " or ".join(map(repr, _references(lost))) or "an element"
        raise UsageError(
            f"The {elements.describe(lost)} of {child.modelname!r} refers to {names}, which that "
            "model does not have. Check the name and the kind of object. What joins two models "
            "belongs to one that holds both, with names from its name_of()."
            + debugging.hint(lost.info)
        )


def _references(element: Element) -> list[str]:
    found = (getattr(element, field, "") for field in elements.REFERENCES)
    return [name for name in found if name and isinstance(name, str)]


def _check_free_bodies(part: Part) -> None:
    for attachment in part.attachments:
        namespace, body, child = attachment
        is_top_level = body.parent is part.spec.worldbody
        if is_free(body) and not is_top_level:
            raise UsageError(
                f"{namespace!r} has a free joint but is attached to the body {body.parent.name!r} "
                f"of {part.spec.modelname!r}. A free joint must be at the top level: attach the "
                "model to the world, or give it a ball joint and three slides."
            )
        if child.needs_world() and (body.joints or body.mocap or not is_top_level):
            raise _brings_its_own(attachment)


def _brings_its_own(attachment: Attachment) -> UsageError:
    return UsageError(
        f"{attachment.namespace!r} brings its own free joint or mocap body, which must be at the "
        "top level. Attach it to the world with no joint on the attachment body, or first remove "
        "its own: child.delete(joint)."
    )
