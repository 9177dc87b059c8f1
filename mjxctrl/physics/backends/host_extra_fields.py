"""`fields.EXTRA` from C MuJoCo."""

import mujoco
import numpy as np

from mjxctrl.physics.fields import HostFields, empty_contacts
from mjxctrl.physics.model.tree import Tree


def of_motion(model: mujoco.MjModel, data: mujoco.MjData, wanted: tuple[str, ...]) -> HostFields:
    fields: HostFields = {
        x: getattr(data, x).copy() for x in ("cinert", "qfrc_bias") if x in wanted
    }
    if "M" in wanted:
        fields["M"] = np.zeros((model.nv, model.nv))
        mujoco.mju_sym2dense(fields["M"], data.M, model.M_rownnz, model.M_rowadr, model.M_colind)
    return fields


def of_forces(
    model: mujoco.MjModel, data: mujoco.MjData, wanted: tuple[str, ...], slots: int
) -> HostFields:
    if "cfrc_ext" in wanted:
        _external_forces(model, data)
    sources = {"cfrc_ext": "cfrc_ext", "qfrc_constraint": "qfrc_constraint", "substep_xpos": "xpos"}
    fields = {x: getattr(data, source).copy() for x, source in sources.items() if x in wanted}
    if "contact" not in wanted:
        return fields
    listed, count = empty_contacts(slots), min(data.ncon, slots)
    for name in ("geom", "dist", "pos", "frame"):
        own = listed[f"contact_{name}"][:count]
        own[...] = getattr(data.contact, name)[:count].reshape(own.shape)
    for i in range(count):
        mujoco.mj_contactForce(model, data, i, listed["contact_force"][i])
    return fields | listed | {"most_contacts": np.array(data.ncon, np.int32)}


def _external_forces(model: mujoco.MjModel, data: mujoco.MjData) -> None:
    """A tendon's armature needs `qvel` and `qacc` as they were when the rest was computed."""
    after = data.qvel.copy(), data.qacc.copy()
    if model.tendon_armature.any() or (model.ntendon and model.actuator_armature.any()):
        by_body = Tree(model).moves[:, None] * data.cdof.T
        data.qvel = np.linalg.lstsq(by_body.reshape(-1, model.nv), data.cvel.ravel())[0]
        mujoco.mj_solveM(
            model, data, data.qacc[None], (data.qfrc_smooth + data.qfrc_constraint)[None]
        )
    mujoco.mj_rnePostConstraint(model, data)
    data.qvel, data.qacc = after
