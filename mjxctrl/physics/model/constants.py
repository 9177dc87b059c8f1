"""Model constants that follow from other fields, as in C's mj_setConst."""

from collections.abc import Collection

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco import mjx

from mjxctrl import rotations
from mjxctrl.errors import UsageError
from mjxctrl.physics.fields import Array, Fields
from mjxctrl.physics.model import conversion
from mjxctrl.physics.model.tree import Tree

_GEOM = mujoco.mjtGeom
_ONLY_SLIDES = 2  # A value of body_simple.

_PLACES = ("qpos0", "body_pos", "body_quat", "jnt_pos", "jnt_axis")
_MASSES = (*_PLACES, "body_mass", "body_ipos")
_ROUTES = (*_PLACES, "site_pos", "site_quat", "geom_pos", "geom_quat", "geom_size", "wrap_prm")
_INERTIAS = (
    *_MASSES,
    "body_inertia",
    "body_iquat",
    "dof_armature",
    "tendon_armature",
    "actuator_armature",
)
_DRIVES = (*_ROUTES, "actuator_gear", "actuator_cranklength")
_FOLLOWS = {
    ("dof_M0", "dof_invweight0", "body_invweight0"): _INERTIAS,
    ("tendon_length0",): _ROUTES,
    ("tendon_invweight0",): _ROUTES + _INERTIAS,
    ("actuator_length0",): _DRIVES,
    ("actuator_acc0",): _DRIVES + _INERTIAS,
    ("cam_pos0", "cam_poscom0", "cam_mat0"): (*_MASSES, "cam_pos", "cam_quat"),
    ("light_pos0", "light_poscom0", "light_dir0"): (*_MASSES, "light_pos", "light_dir"),
}


def following(model: mujoco.MjModel, name: str, values: jax.Array) -> Fields:
    """The fields that must change at once with `name`, or the engines would disagree."""
    if name == "body_mass":
        return {"body_subtreemass": (values[..., None, :] * Tree(model).subtree).sum(-1)}
    if name == "geom_size":
        return {"geom_rbound": _bounding_radius(model, values)}
    return {}


def stale(model: mujoco.MjModel, written: Collection[str]) -> tuple[str, ...]:
    """The constants that are out of date when these fields are `written`."""
    follows = dict(_FOLLOWS)
    if np.isin(model.eq_type, [mjx.EqType.CONNECT, mjx.EqType.WELD]).any():
        follows["eq_data",] = (*_PLACES, "eq_data")
    if model.actuator_armature.any() or "actuator_armature" in written:
        follows = {
            x: (*y, "actuator_gear") if "dof_armature" in y else y for x, y in follows.items()
        }
    if model.geom_fluid[:, 0].any():
        follows["geom_fluid",] = ("geom_size",)
    due = (names for names, sources in follows.items() if any(x in written for x in sources))
    return tuple(name for names in due for name in names if getattr(model, name).size)


def compute(
    compiled: mujoco.MjModel, model: mjx.Model, rotors: Array, wanted: tuple[str, ...]
) -> Fields:
    """These constants of `model`, which is `compiled` with other real numbers.

    `rotors` is its `actuator_armature`, which MJX lacks.
    """
    has_crank = int(mujoco.mjtTrn.mjTRN_SLIDERCRANK) in compiled.actuator_trntype
    if model.impl != mjx.Impl.JAX or "geom_fluid" in wanted or has_crank:
        raise UsageError('This model\'s constants can be refreshed only on backend="mujoco".')
    model = model.tree_replace({"opt.jacobian": mjx.JacobianType.DENSE})
    model = _with_rotors(compiled, model, rotors)
    data = _reference_pose(compiled, model)
    mass, tendons, drives = (
        conversion.data_field(data, x) for x in ("M", "ten_J", "actuator_moment")
    )
    mass = mass * Tree(compiled).coupled
    inverse = jnp.linalg.inv(mass)
    found = {
        "dof_M0": jnp.diag(mass) - model.tendon_armature @ tendons**2,
        "tendon_length0": data.ten_length,
        "tendon_invweight0": ((tendons @ inverse) * tendons).sum(1),
        "actuator_length0": data.actuator_length,
        "actuator_acc0": jnp.linalg.norm(drives @ inverse, axis=1),
    }
    found |= _inverse_weights(compiled, model, data, inverse) | _viewpoints(compiled, model, data)
    found |= {"eq_data": _anchors(compiled, model, data)} if "eq_data" in wanted else {}
    return {name: found[name] for name in wanted}


def _with_rotors(compiled: mujoco.MjModel, model: mjx.Model, rotors: Array) -> mjx.Model:
    """With the actuators' armature moved to their joints and tendons, and adhesion idle."""
    tree, reflected = Tree(compiled), rotors * model.actuator_gear[:, 0] ** 2
    adheres = compiled.actuator_trntype == int(mujoco.mjtTrn.mjTRN_BODY)
    return model.replace(
        dof_armature=model.dof_armature + tree.driven_dofs @ reflected,
        tendon_armature=model.tendon_armature + tree.driven_tendons @ reflected,
        actuator_trntype=np.where(adheres, int(mujoco.mjtTrn.mjTRN_JOINT), model.actuator_trntype),
        actuator_trnid=np.where(adheres[:, None], [0, -1], model.actuator_trnid),
        actuator_gear=model.actuator_gear * ~adheres[:, None],
    )


def _anchors(compiled: mujoco.MjModel, model: mjx.Model, data: mjx.Data) -> jax.Array:
    """`eq_data`, with which the bodies of each connect and weld fit in the reference pose."""
    values = jnp.asarray(model.eq_data)
    for i in np.flatnonzero(compiled.eq_objtype == int(mujoco.mjtObj.mjOBJ_BODY)):
        is_weld = compiled.eq_type[i] == mjx.EqType.WELD
        if is_weld and not compiled.eq_data[i, 11]:  # The model gives its relative pose.
            continue
        first, second = compiled.eq_obj1id[i], compiled.eq_obj2id[i]
        given, other = (second, first) if is_weld else (first, second)
        point = data.xpos[given] + data.xmat[given] @ values[i, :3]
        values = values.at[i, 3:6].set((point - data.xpos[other]) @ data.xmat[other])
        if is_weld:
            inverse = rotations.inverse(data.xquat[first])
            values = values.at[i, 6:10].set(rotations.multiply(inverse, data.xquat[second]))
    return values


def _reference_pose(compiled: mujoco.MjModel, model: mjx.Model) -> mjx.Data:
    mocap, nv = compiled.body_mocapid >= 0, compiled.nv
    blank = {
        "qpos": model.qpos0,
        "mocap_pos": model.body_pos[mocap],
        "mocap_quat": model.body_quat[mocap],
        "site_xpos": jnp.zeros((compiled.nsite, 3)),
        "site_xmat": jnp.zeros((compiled.nsite, 3, 3)),
        "ten_length": jnp.zeros(compiled.ntendon),
        "ten_J": jnp.zeros((compiled.ntendon, nv)),
        "actuator_length": jnp.zeros(compiled.nu),
        "actuator_moment": jnp.zeros((compiled.nu, nv)),
    }
    data = conversion.sparse_mjx_data(blank)
    stages = mjx.kinematics, mjx.com_pos, mjx.tendon, mjx.crb, mjx.tendon_armature, mjx.transmission
    for stage in stages:
        data = stage(model, data)
    return data


def _inverse_weights(
    compiled: mujoco.MjModel, model: mjx.Model, data: mjx.Data, inverse: jax.Array
) -> Fields:
    """How readily each body and dof accelerates, averaged over its axes."""
    tree = Tree(compiled)
    turn, shift = data.cdof[:, :3], data.cdof[:, 3:]
    offset = data.xipos - data.subtree_com[compiled.body_rootid]
    jacobians = [shift + jnp.cross(turn, offset[:, None]), turn]  # (bodies, nv, 3)
    moved = jnp.stack([x * tree.moves[..., None] for x in jacobians], 1)
    body = jnp.einsum("bkix,ij,bkjx->bk", moved, inverse, moved) / 3
    triple = 2 * compiled.dof_jntid + tree.dof_rank // 3
    together = triple[:, None] == triple
    dof = (together * jnp.diag(inverse)).sum(1) / together.sum(1)
    return with_simple_weights(
        compiled, model.body_mass, {"body_invweight0": body, "dof_invweight0": dof}
    )


def with_simple_weights(compiled: mujoco.MjModel, mass: Array, found: Fields) -> Fields:
    """C gives a simple body that can only slide the inverse weight of a free one."""
    slides = compiled.body_simple == _ONLY_SLIDES
    if "body_invweight0" not in found or not slides.any():
        return found
    lightness, dofs = 1 / jnp.maximum(mass, mujoco.mjMINVAL), compiled.dof_bodyid
    by_body = lightness[:, None] * np.eye(1, 2)
    return found | {
        "body_invweight0": jnp.where(slides[:, None], by_body, found["body_invweight0"]),
        "dof_invweight0": jnp.where(slides[dofs], lightness[dofs], found["dof_invweight0"]),
    }


def _viewpoints(compiled: mujoco.MjModel, model: mjx.Model, data: mjx.Data) -> Fields:
    """Where cameras and lights are, relative to what they track."""
    found: Fields = {}
    for kind in ("cam", "light"):
        body, target = (getattr(compiled, f"{kind}_{x}") for x in ("bodyid", "targetbodyid"))
        offset = jnp.einsum("nij,nj->ni", data.xmat[body], getattr(model, f"{kind}_pos"))
        centre = data.subtree_com[np.where(target >= 0, target, body)]
        found |= {f"{kind}_pos0": offset, f"{kind}_poscom0": data.xpos[body] + offset - centre}
    turned = data.xmat[compiled.cam_bodyid] @ rotations.to_matrix(model.cam_quat)
    aimed = jnp.einsum("nij,nj->ni", data.xmat[compiled.light_bodyid], model.light_dir)
    return found | {"cam_mat0": turned.reshape(-1, 9), "light_dir0": aimed}


def _bounding_radius(model: mujoco.MjModel, size: jax.Array) -> jax.Array:
    by_type = {
        _GEOM.mjGEOM_SPHERE: size[..., 0],
        _GEOM.mjGEOM_CAPSULE: size[..., 0] + size[..., 1],
        _GEOM.mjGEOM_ELLIPSOID: size.max(-1),
        _GEOM.mjGEOM_CYLINDER: jnp.linalg.norm(size[..., :2], axis=-1),
        _GEOM.mjGEOM_BOX: jnp.linalg.norm(size, axis=-1),
    }
    radius = jnp.asarray(model.geom_rbound, float)
    for geom_type, value in by_type.items():
        radius = jnp.where(model.geom_type == int(geom_type), value, radius)
    return radius
