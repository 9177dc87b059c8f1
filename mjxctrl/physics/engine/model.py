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
    tree: Tree
    gravity: Array
    opt: mujoco.MjOption

    nq: int
    nv: int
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
    tendon_limited: np.ndarray
    sensor_type: np.ndarray
    sensor_needstage: np.ndarray
    sensor_objtype: np.ndarray
    sensor_objid: np.ndarray
    sensor_reftype: np.ndarray
    sensor_adr: np.ndarray
    sensor_dim: np.ndarray

    qpos0: Array
    body_pos: Array
    body_quat: Array
    body_ipos: Array
    body_iquat: Array
    body_mass: Array
    body_subtreemass: Array
    body_inertia: Array
    body_invweight0: Array
    jnt_pos: Array
    jnt_axis: Array
    jnt_range: Array
    jnt_margin: Array
    jnt_solref: Array
    jnt_solimp: Array
    dof_armature: Array
    dof_damping: Array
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
    tendon_armature: Array
    sensor_cutoff: Array

    @classmethod
    def of(
        cls, compiled: mujoco.MjModel, overrides: Fields, mjx_model: Callable[[], mjx.Model]
    ) -> Model:
        """`mjx_model` gives the compiled model as MJX has it, if a stage asks."""

        def read(name: str) -> object:
            if name in overrides:
                return overrides[name]
            value = conversion.model_field(compiled, name)
            is_real = isinstance(value, np.ndarray) and value.dtype.kind == "f"
            return value[..., None].astype(float) if is_real else value

        own = compiled, overrides, mjx_model, Tree(compiled), read(GRAVITY)
        return cls(*own, *(read(x.name) for x in dataclasses.fields(cls)[len(own) :]))  # type: ignore[arg-type]

    def disables(self, *flags: mujoco.mjtDisableBit) -> bool:
        """Whether any of these is switched off."""
        return bool(self.opt.disableflags & sum(map(int, flags)))


def may_be_nonzero(field: Array) -> bool:
    return isinstance(field, jax.Array) or bool(field.any())
