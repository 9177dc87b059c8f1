"""Names the mechanisms that a model uses, so that the tests' models can be held to the tasks'."""

import mujoco
import numpy as np

from mjxctrl.physics.engine.collision.colliders.libccd import uses_libccd
from mjxctrl.physics.model.pairs import find_pairs

_KINDS = {
    "jnt_type": mujoco.mjtJoint,
    "eq_type": mujoco.mjtEq,
    "wrap_type": mujoco.mjtWrap,
    "sensor_type": mujoco.mjtSensor,
    "actuator_trntype": mujoco.mjtTrn,
    "actuator_dyntype": mujoco.mjtDyn,
    "actuator_gaintype": mujoco.mjtGain,
    "actuator_biastype": mujoco.mjtBias,
}
_UNLESS_ZERO = """
    jnt_stiffness jnt_margin dof_armature dof_damping tendon_stiffness tendon_damping
    actuator_ctrllimited actuator_forcelimited actuator_actlimited geom_margin geom_gap
    geom_priority body_gravcomp nmocap npair nexclude
""".split()
_ROW = mujoco.mjtConstraint
_ROWS = {
    "neq": _ROW.mjCNSTR_EQUALITY,
    "dof_frictionloss": _ROW.mjCNSTR_FRICTION_DOF,
    "tendon_frictionloss": _ROW.mjCNSTR_FRICTION_TENDON,
    "jnt_limited": _ROW.mjCNSTR_LIMIT_JOINT,
    "tendon_limited": _ROW.mjCNSTR_LIMIT_TENDON,
}


def of_model(model):
    """What acts in every state."""
    option = model.opt
    found = {kind(x).name for field, kind in _KINDS.items() for x in getattr(model, field)}
    found |= {x for x in _UNLESS_ZERO if np.any(getattr(model, x))}
    found |= {x for x in ("density", "viscosity", "wind") if np.any(getattr(option, x))}
    found |= {f"over {x} dofs" for x in (16, 32) if model.nv > x}
    for kind, flags in [
        (mujoco.mjtDisableBit, option.disableflags),
        (mujoco.mjtEnableBit, option.enableflags),
    ]:
        found |= {kind(2**i).name for i in range(32) if flags & 2**i}
    return found | {mujoco.mjtIntegrator(option.integrator).name}


def of_rows(model):
    """The kinds of constraint that it may come to have."""
    pairs = find_pairs(model)
    condims = {*model.geom_condim[pairs.first], *model.geom_condim[pairs.second]}
    rows = {kind.name for field, kind in _ROWS.items() if np.any(getattr(model, field))}
    return rows | {_contact(model, x) for x in condims}


def at_work(model, data):
    """The kinds of constraint that exert a force at this moment."""
    pushing = [x for x in data.contact if x.efc_address >= 0 and data.efc_force[x.efc_address]]
    rows = {_ROW(x).name for x in data.efc_type[data.efc_force != 0]}
    return rows | {_contact(model, x.dim) for x in pushing}


def colliders(model):
    """The pairs of shapes that may touch."""
    pairs, found = find_pairs(model), set()
    for types in np.unique(model.geom_type[np.stack([pairs.first, pairs.second], 1)], axis=0):
        shapes = [mujoco.mjtGeom(x).name.removeprefix("mjGEOM_").lower() for x in types]
        is_portal = (
            uses_libccd(model) and "plane" not in shapes and {"cylinder", "mesh"} & {*shapes}
        )
        found.add("-".join(shapes) + (" without nativeccd" if is_portal else ""))
    return found


def _contact(model, condim):
    noslip = " with noslip" if model.opt.noslip_iterations else ""
    return f"{mujoco.mjtCone(model.opt.cone).name}, condim {condim}{noslip}"
