"""Widens each model's keyframes to the whole scene.

MuJoCo's own attachment would count the joints of attachment bodies as the parent's, and would
leave a child's free bodies where they were before the child was placed.
"""

from typing import cast

import mujoco
import numpy as np

from mjxctrl.errors import UsageError
from mjxctrl.mjcf import assets, elements
from mjxctrl.mjcf.parts import KEY_VECTORS, Part, Placed


def add(root: Part, composed: mujoco.MjSpec) -> None:
    """Adds every part's keyframes to `composed`, which has none."""
    keys = [
        (namespace, part, key, composed.add_key(name=namespace + key.name, time=key.time))
        for namespace, part in root.walk()
        for key in _readable_keys(part)
    ]
    if not keys:
        return
    compiled = composed.compile()  # An empty keyframe compiles to the reference values.
    for namespace, part, key, widened in keys:
        for field in KEY_VECTORS:
            if not (given := cast(list[float], elements.read(key, field))):
                continue
            own, whole = _slots(part, namespace, field, compiled)
            if len(given) > len(own) and len(given) != len(whole):
                raise UsageError(
                    f"The {elements.describe(key)} of {part.spec.modelname!r} has {len(given)} "
                    f"numbers in {field}. Give {len(own)} for that model's own elements"
                    + (f", or {len(whole)} to cover its attachments too." if whole != own else ".")
                )
            slots = own[: len(given)] if len(given) <= len(own) else whole
            vector = getattr(compiled, f"key_{field}")[widened.id].copy()
            vector[slots] = given
            if namespace and part.needs_world():
                _place(vector, set(slots), field, compiled, namespace)
            setattr(widened, field, vector)


def _readable_keys(part: Part) -> list[mujoco.MjsKey]:
    """After an XML <attach> or a deletion, MuJoCo shows empty keyframes until it compiles."""
    spec = part.spec
    if any(map(_is_empty, spec.keys)):
        spec = spec.copy()
        spec.assets = assets.take(spec)
        for attachment in reversed(part.attachments):
            spec.delete(spec.body(attachment.namespace))
        spec.compiler.boundmass = spec.compiler.boundinertia = 1  # Attachments may hold the mass.
        spec.compile()
    return [spec.key(key.name) if _is_empty(key) else key for key in part.spec.keys]


def _is_empty(key: mujoco.MjsKey) -> bool:
    return not any(len(getattr(key, field)) for field in KEY_VECTORS)


def _slots(
    part: Part, namespace: str, field: str, model: mujoco.MjModel
) -> tuple[list[int], list[int]]:
    """The indices in a scene's vector of a part's own elements, and with its attachments'."""
    kinds = {"qpos": ["joint"], "qvel": ["joint"], "act": ["actuator"], "ctrl": ["actuator"]}
    kinds |= {"mpos": ["body"], "mquat": ["body"], "plastic": ["joint", "tendon", "flex"]}
    holders = {attachment.body for attachment in part.attachments}

    def is_own(placed: Placed) -> bool:
        body = getattr(placed.element, "parent", None)
        return not placed.namespace and not holders & {body, placed.element}

    own, whole = [], []
    for kind in kinds[field]:
        for placed in part.in_order(kind):
            index = mujoco.mj_name2id(model, elements.KINDS[kind].objtype, namespace + placed.name)
            span = list(_span(model, field, kind, index)) if index >= 0 else []
            whole += span
            own += span if is_own(placed) else []
    return sorted(own), sorted(whole)


def _span(model: mujoco.MjModel, field: str, kind: str, index: int) -> range:
    if field == "plastic":
        tables = {"joint": "jnt", "tendon": "tendon", "flex": "flex"}
        starts = {key: getattr(model, f"{table}_plasticadr") for key, table in tables.items()}
        start, others, size = starts[kind][index], np.hstack(list(starts.values())), model.nplastic
    else:
        others, size = {
            "qpos": (model.jnt_qposadr, model.nq),
            "qvel": (model.jnt_dofadr, model.nv),
            "act": (model.actuator_actadr, model.na),
            "ctrl": (model.actuator_ctrladr, model.nu),
            "mpos": (3 * model.body_mocapid, 3 * model.nmocap),
            "mquat": (4 * model.body_mocapid, 4 * model.nmocap),
        }[field]
        start = others[index]
        if field == "ctrl":
            return range(start, start + model.actuator_ctrlnum[index])
    return range(start, others[others > start].min(initial=size)) if start >= 0 else range(0)


def _place(
    vector: np.ndarray, written: set[int], field: str, model: mujoco.MjModel, namespace: str
) -> None:
    """Moves what a child's keyframe says in world coordinates to where the child is attached."""
    origin = model.body(namespace)
    free = model.jnt_type == int(mujoco.mjtJoint.mjJNT_FREE)
    mocap = np.arange(model.nmocap)
    points = {"qpos": model.jnt_qposadr[free], "qvel": model.jnt_dofadr[free], "mpos": 3 * mocap}
    quaternions = {"qpos": model.jnt_qposadr[free] + 3, "mquat": 4 * mocap}
    for start in written.intersection(points.get(field, ())):
        point = vector[start : start + 3]
        mujoco.mju_rotVecQuat(point, point.copy(), origin.quat)
        if field != "qvel":
            point += origin.pos
    for start in written.intersection(quaternions.get(field, ())):
        quaternion = vector[start : start + 4]
        mujoco.mju_mulQuat(quaternion, origin.quat, quaternion.copy())
