"""The model as the stages see it."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

import jax
import mujoco
import numpy as np
from mujoco import mjx

from mjxctrl.physics.fields import GRAVITY, Array, Fields
from mjxctrl.physics.model import conversion
from mjxctrl.physics.model.tree import Tree


@dataclasses.dataclass(frozen=True, eq=False)
class Model:
    """The fields of `MjModel` that the stages read. To read another, declare it here.

    An `Array` field has gained a lane axis. It is traced if the episode has written it, and else it
    stays in NumPy, so that what depends on it alone is folded while tracing.
    """

    compiled: mujoco.MjModel
    overrides: Fields  # The episode's own fields, which MJX's stages need too.
    mjx_model: Callable[[], mjx.Model]
    extra_fields: tuple[str, ...]  # What the task asks for, beyond what every step gives.
    tree: Tree
    gravity: Array
    opt: mujoco.MjOption

    nq: int
    nv: int
    nu: int
    na: int
    nbody: int
    njnt: int
    ngeom: int
    nmocap: int
    npair: int
    neq: int
    ntendon: int
    nmat: int

    body_parentid: np.ndarray
    body_rootid: np.ndarray
    body_mocapid: np.ndarray
    body_sameframe: np.ndarray
    jnt_qposadr: np.ndarray
    jnt_limited: np.ndarray
    jnt_dofadr: np.ndarray
    jnt_actfrclimited: np.ndarray
    jnt_actgravcomp: np.ndarray
    dof_bodyid: np.ndarray
    dof_jntid: np.ndarray
    dof_parentid: np.ndarray
    geom_type: np.ndarray
    geom_bodyid: np.ndarray
    geom_dataid: np.ndarray
    geom_matid: np.ndarray
    geom_sameframe: np.ndarray
    site_type: np.ndarray
    site_bodyid: np.ndarray
    site_sameframe: np.ndarray
    eq_type: np.ndarray
    eq_objtype: np.ndarray
    eq_obj1id: np.ndarray
    eq_obj2id: np.ndarray
    tendon_type: np.ndarray
    tendon_limited: np.ndarray
    tendon_actfrclimited: np.ndarray
    actuator_trntype: np.ndarray
    actuator_trnid: np.ndarray
    actuator_dyntype: np.ndarray
    actuator_gaintype: np.ndarray
    actuator_biastype: np.ndarray
    actuator_actadr: np.ndarray
    actuator_actearly: np.ndarray
    actuator_actlimited: np.ndarray
    actuator_ctrllimited: np.ndarray
    actuator_forcelimited: np.ndarray
    actuator_group: np.ndarray
    sensor_type: np.ndarray
    sensor_needstage: np.ndarray
    sensor_objtype: np.ndarray
    sensor_objid: np.ndarray
    sensor_reftype: np.ndarray
    sensor_refid: np.ndarray
    sensor_intprm: np.ndarray
    sensor_adr: np.ndarray
    sensor_dim: np.ndarray

    qpos0: Array
    qpos_spring: Array
    body_pos: Array
    body_quat: Array
    body_ipos: Array
    body_iquat: Array
    body_mass: Array
    body_subtreemass: Array
    body_inertia: Array
    body_invweight0: Array
    body_gravcomp: Array
    jnt_pos: Array
    jnt_axis: Array
    jnt_range: Array
    jnt_margin: Array
    jnt_solref: Array
    jnt_solimp: Array
    jnt_stiffness: Array
    jnt_stiffnesspoly: Array
    jnt_actfrcrange: Array
    dof_armature: Array
    dof_damping: Array
    dof_dampingpoly: Array
    dof_frictionloss: Array
    dof_solref: Array
    dof_solimp: Array
    dof_invweight0: Array
    geom_pos: Array
    geom_quat: Array
    geom_size: Array
    geom_rbound: Array
    geom_margin: Array
    geom_gap: Array
    geom_friction: Array
    geom_solref: Array
    geom_solimp: Array
    geom_adhesion: Array
    geom_fluid: Array
    geom_rgba: Array
    site_pos: Array
    site_quat: Array
    site_size: Array
    hfield_data: Array
    mat_rgba: Array
    pair_margin: Array
    pair_gap: Array
    pair_friction: Array
    pair_solref: Array
    pair_solimp: Array
    pair_solreffriction: Array
    pair_adhesion: Array
    eq_data: Array
    eq_solref: Array
    eq_solimp: Array
    tendon_armature: Array
    tendon_stiffness: Array
    tendon_stiffnesspoly: Array
    tendon_damping: Array
    tendon_dampingpoly: Array
    tendon_lengthspring: Array
    tendon_length0: Array
    tendon_invweight0: Array
    tendon_frictionloss: Array
    tendon_solref_fri: Array
    tendon_solimp_fri: Array
    tendon_range: Array
    tendon_margin: Array
    tendon_solref_lim: Array
    tendon_solimp_lim: Array
    tendon_actfrcrange: Array
    wrap_prm: Array
    actuator_gear: Array
    actuator_cranklength: Array
    actuator_dynprm: Array
    actuator_gainprm: Array
    actuator_biasprm: Array
    actuator_ctrlrange: Array
    actuator_actrange: Array
    actuator_forcerange: Array
    actuator_lengthrange: Array
    actuator_acc0: Array
    actuator_armature: Array
    actuator_damping: Array
    actuator_dampingpoly: Array
    sensor_cutoff: Array

    @classmethod
    def of(
        cls,
        compiled: mujoco.MjModel,
        overrides: Fields,
        mjx_model: Callable[[], mjx.Model],
        extra_fields: tuple[str, ...] = (),
    ) -> Model:
        """`mjx_model` gives the compiled model as MJX has it, if a stage asks."""

        def read(name: str) -> object:
            if name in overrides:
                return overrides[name]
            value = conversion.model_field(compiled, name)
            is_real = isinstance(value, np.ndarray) and value.dtype.kind == "f"
            return value[..., None].astype(float) if is_real else value

        own = compiled, overrides, mjx_model, extra_fields, Tree(compiled), read(GRAVITY)
        return cls(*own, *(read(x.name) for x in dataclasses.fields(cls)[len(own) :]))  # type: ignore[arg-type]

    def disables(self, *flags: mujoco.mjtDisableBit) -> bool:
        """Whether any of these is switched off."""
        return bool(self.opt.disableflags & sum(map(int, flags)))


def may_be_nonzero(*fields: Array) -> bool:
    return any(isinstance(x, jax.Array) or x.any() for x in fields)


def may_hold(condition: Array) -> np.ndarray:
    """For each row of (n, L): false only if that is known while tracing."""
    return np.ones(len(condition), bool) if isinstance(condition, jax.Array) else condition[:, 0]
