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

BOUNDED = frozenset(
    {"geom_pos", "geom_quat", "geom_size", "geom_margin", "geom_gap", "body_ipos", "body_iquat"}
)
"""The model fields that the midphase's bounding volumes are compiled from."""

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
    forget_shared_frames(model, names)
    if BOUNDED.intersection(names):
        model.opt.disableflags |= _DISABLE.mjDSBL_MIDPHASE
    if "geom_size" in names:  # Each geom's own box is tested even without the midphase.
        model.geom_aabb[np.isin(model.geom_type, _SIZED), 3:] = mujoco.mjMAXVAL


def forget_shared_frames(model: mujoco.MjModel, names: Collection[str]) -> None:
    """C copies a body's frame to whatever was compiled at its origin, wherever that is now."""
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
    accepted = copy.copy(model)
    accepted.opt.enableflags = 0
    accepted.opt.integrator = mujoco.mjtIntegrator.mjINT_EULER
    accepted.opt.solver = mujoco.mjtSolver.mjSOL_NEWTON
    try:
        result = mjx.put_model(accepted, impl="jax")
    except NotImplementedError:
        result = _without_collisions_or_implementation(accepted)
    return result.tree_replace(
        {"opt.integrator": model.opt.integrator, "opt.solver": model.opt.solver}
    )


def _without_collisions_or_implementation(model: mujoco.MjModel) -> mjx.Model:
    masks = {name: getattr(model, name).copy() for name in ("geom_contype", "geom_conaffinity")}
    model.geom_contype[:] = model.geom_conaffinity[:] = 0
    try:
        return mjx.put_model(model, impl="jax").replace(**masks)
    except NotImplementedError:  # The "cpp" model has all the public fields and checks nothing.
        return mjx.put_model(model, impl="cpp").replace(**masks)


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
