"""Moves models and data between C MuJoCo's structures and MJX's."""

import copy
import operator
from collections.abc import Collection, Iterable

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco import mjx

from mjxctrl.physics.fields import GRAVITY, Fields, HostFields
from mjxctrl.physics.model.wraps import wraps_inside

BOUNDED = frozenset(
    {"geom_pos", "geom_quat", "geom_size", "geom_margin", "geom_gap", "body_ipos", "body_iquat"}
)
"""The model fields that the midphase's bounding volumes are compiled from."""

_OFF_CENTRE = frozenset({"body_ipos", "body_iquat", "jnt_pos", "jnt_axis"})
_SEVERAL_ACTUATORS = -2  # A value of jnt_actuatorid.
# Zero in all of these is a model that MJX accepts.
_CHECKED_BY_MJX = (
    "geom_contype", "geom_conaffinity", "actuator_trntype", "actuator_dyntype", "actuator_gaintype",
    "actuator_biastype", "sensor_type",
)  # fmt: skip
_DISABLE = mujoco.mjtDisableBit
_SIZED = range(int(mujoco.mjtGeom.mjGEOM_SPHERE), int(mujoco.mjtGeom.mjGEOM_BOX) + 1)
_MJX_MODEL_FIELDS = frozenset(field.name for field in mjx.Model.fields())
_MJX_DATA_FIELDS = frozenset(field.name for field in mjx.Data.fields())


def read_fields(data: mujoco.MjData, names: Iterable[str]) -> HostFields:
    """Copies of these fields, in MJX's shapes and types."""
    return {name: as_matrices(name, np.array(getattr(data, name))) for name in names}


def as_matrices(name: str, values: np.ndarray) -> np.ndarray:
    """MJX's rotation matrices are 3 by 3, where C's are rows of 9."""
    return values.reshape(*values.shape[:-1], 3, 3) if name.endswith("mat") else values


def array_fields(struct: mujoco.MjModel | mujoco.MjData) -> frozenset[str]:
    names = (name for name in dir(struct) if not name.startswith("_"))
    return frozenset(name for name in names if isinstance(getattr(struct, name), np.ndarray))


def model_field(model: mujoco.MjModel, name: str) -> np.ndarray:
    """Also takes `GRAVITY`."""
    return operator.attrgetter(name)(model)


def data_field(data: mjx.Data, name: str) -> jax.Array:
    """Whether MJX has it among the public fields or among those of its implementation."""
    return getattr(data if name in _MJX_DATA_FIELDS else data._impl, name)  # noqa: SLF001


def restore_precision(rounded: np.ndarray, precise: np.ndarray) -> np.ndarray:
    """`precise` where `rounded` is just its rounding, and `rounded` where that has been written."""
    return np.where(precise.astype(rounded.dtype) == rounded, precise, rounded)


def without_actuation(model: mujoco.MjModel) -> mujoco.MjModel:
    model = copy.copy(model)
    model.opt.disableflags |= _DISABLE.mjDSBL_ACTUATION
    return model


def prepare_for_overrides(model: mujoco.MjModel, names: Collection[str]) -> None:
    """Turns off the shortcuts with which C MuJoCo would overlook a change to these fields."""
    forget_shortcuts(model, names)
    if BOUNDED.intersection(names):
        model.opt.disableflags |= _DISABLE.mjDSBL_MIDPHASE
    if "geom_size" in names:  # Each geom's own box is tested even without the midphase.
        model.geom_aabb[np.isin(model.geom_type, _SIZED), 3:] = mujoco.mjMAXVAL


def would_couple_dofs(model: mujoco.MjModel, names: Collection[str]) -> bool:
    """Whether these fields could fill in a mass matrix of which C keeps only the diagonal."""
    return bool(_OFF_CENTRE.intersection(names) and model.body_simple[1:].any())


def with_full_inertia(spec: mujoco.MjSpec) -> mujoco.MjModel:
    """Compiled with room for the whole mass matrix."""
    spec = spec.copy()
    for body in spec.bodies[1:]:
        body.simple = False
    return spec.compile()


def forget_shortcuts(model: mujoco.MjModel, names: Collection[str]) -> None:
    """C skips a feature that was compiled as zero, and copies frames that were compiled as one."""
    model.flg_gravcomp |= "body_gravcomp" in names
    model.flg_surfacevel |= "geom_surfacevel" in names
    model.flg_adhesion |= "geom_adhesion" in names or "pair_adhesion" in names
    if {"actuator_armature", "actuator_damping", "actuator_dampingpoly"}.intersection(names):
        model.jnt_actuatorid[:] = model.tendon_actuatorid[:] = _SEVERAL_ACTUATORS
    shortcuts = {
        "body_sameframe": ("body_ipos", "body_iquat"),
        "geom_sameframe": ("geom_pos", "geom_quat", "body_ipos", "body_iquat"),
        "site_sameframe": ("site_pos", "site_quat", "body_ipos", "body_iquat"),
    }
    for flags, fields in shortcuts.items():
        if any(field in names for field in fields):
            getattr(model, flags)[:] = 0


def mjx_model(model: mujoco.MjModel) -> mjx.Model:
    """The model as an `mjx.Model`, even where MJX could not simulate it."""
    try:
        return _put(model, copy.copy(model), "jax")
    except NotImplementedError:
        try:
            return mjx_model_for_stages(model)
        except NotImplementedError:  # The "cpp" model has all the public fields and checks nothing.
            return _put(model, copy.copy(model), "cpp")


def mjx_model_for_stages(model: mujoco.MjModel) -> mjx.Model:
    """One that serves MJX's stages but its collisions, whatever MJX lacks in the others."""
    accepted = copy.copy(model)
    accepted.geom_type[:] = mujoco.mjtGeom.mjGEOM_SPHERE
    for name in _CHECKED_BY_MJX:
        getattr(accepted, name)[:] = 0
    true = {name: getattr(model, name).copy() for name in (*_CHECKED_BY_MJX, "geom_type")}
    result = _put(model, accepted, "jax").replace(**true)
    as_in_c = {
        "opt.jacobian": mjx.JacobianType.DENSE,
        "_impl.is_wrap_inside": wraps_inside(model),
        "_impl.wrap_inside_maxiter": 20,
        "_impl.wrap_inside_tolerance": 1e-6,
        "_impl.wrap_inside_z_init": 1 - 1e-7,
    }
    return result.tree_replace(as_in_c)


def _put(model: mujoco.MjModel, accepted: mujoco.MjModel, implementation: str) -> mjx.Model:
    accepted.opt.enableflags = 0
    accepted.opt.integrator = mujoco.mjtIntegrator.mjINT_EULER
    accepted.opt.solver = mujoco.mjtSolver.mjSOL_NEWTON
    return mjx.put_model(accepted, impl=implementation).tree_replace(
        {"opt.integrator": model.opt.integrator, "opt.solver": model.opt.solver}
    )


def with_overrides(model: mjx.Model, overrides: Fields) -> mjx.Model:
    """`model` with an episode's fields, less those that MJX lacks, such as site colours."""
    known = {name: values for name, values in overrides.items() if name in _MJX_MODEL_FIELDS}
    if "cam_mat0" in known:
        known["cam_mat0"] = jnp.reshape(known["cam_mat0"], (*known["cam_mat0"].shape[:-1], 3, 3))
    if GRAVITY in overrides:
        known["opt"] = model.opt.replace(gravity=overrides[GRAVITY])
    return model.replace(**known) if known else model


def sparse_mjx_data(fields: Fields) -> mjx.Data:
    """An `mjx.Data` with these fields, public or not, and None for the rest."""
    private = dict.fromkeys(field.name for field in mjx.DataJAX.fields())
    private |= {"ne": 0, "nf": 0, "nl": 0, "nefc": 0, "ncon": 0}
    private |= {name: values for name, values in fields.items() if name in private}
    public = {name: fields.get(name) for name in _MJX_DATA_FIELDS}
    return mjx.Data(**public | {"_impl": mjx.DataJAX(**private)})
