"""Where the camera and the lights are: C's mj_camlight, and the free camera's default view."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxctrl import rotations
from mjxctrl.errors import UsageError
from mjxctrl.physics.fields import Array
from mjxctrl.rendering.raycast.snapshot import Snapshot

_MODE, _TYPE = mujoco.mjtCamLight, mujoco.mjtLightType
_TRACKING = int(_MODE.mjCAMLIGHT_TRACK), int(_MODE.mjCAMLIGHT_TRACKCOM)
_MOST_LIGHTS = 8  # OpenGL's, with the headlight.


class Camera(NamedTuple):
    """It looks along -z, with y up."""

    pos: jax.Array
    mat: jax.Array
    slope: jax.Array  # The tangent of half its vertical field of view.


class Light(NamedTuple):
    """In the camera's frame."""

    pos: Array | None  # None if it is infinitely far.
    direction: Array
    ambient: Array
    diffuse: Array
    specular: Array
    casts_shadow: bool = False
    attenuation: Array | None = None
    cone: tuple[Array, Array] | None = None  # The cosine of a spotlight's cutoff, and its exponent.
    origin: Array = np.zeros(
        3, np.float32
    )  # Where it is in the model, even if it shines from afar.


def check_camera(model: mujoco.MjModel, index: int) -> None:
    if index < 0:
        is_plain = not model.vis.global_.orthographic
    else:
        has_lens = model.cam_sensorsize[index].any() or model.cam_distortion[index].any()
        is_plain = not (model.cam_projection[index] or has_lens)
    if not is_plain:
        name = mujoco.mj_id2name(model, mujoco.mjtObj.mjOBJ_CAMERA, index) or index
        raise UsageError(
            f"Camera {name!r} is orthographic or has intrinsics. Give it just a fovy, or use "
            f'Pixels(renderer="mujoco").'
        )


def camera(m: Snapshot, index: int) -> Camera:
    if index < 0:
        return _free_camera(m.compiled)
    pos, target = _place(m, "cam", index)
    if target is not None:
        mat = _looking(target - pos)
    elif m.cam_mode[index] in _TRACKING:
        mat = jnp.reshape(m.cam_mat0[index], (3, 3))
    else:
        mat = m.xmat[m.cam_bodyid[index]] @ rotations.to_matrix(m.cam_quat[index])
    return Camera(pos, mat, jnp.tan(jnp.radians(m.cam_fovy[index]) / 2))


def lights(m: Snapshot, eye: Camera, facing: jax.Array | None = None) -> list[Light]:
    """The headlight shines ahead, or if it is given along the world's direction `facing`."""
    head, found = m.compiled.vis.headlight, []
    if head.active:
        ahead = np.array([(0, 0, -1), head.ambient, head.diffuse, head.specular], np.float32)
        found.append(Light(None, ahead[0] if facing is None else facing @ eye.mat, *ahead[1:]))
    for i in np.flatnonzero(m.light_active & (m.light_type != int(_TYPE.mjLIGHT_IMAGE))).tolist():
        pos, target = _place(m, "light", i)
        if target is not None:
            direction = target - pos
        elif m.light_mode[i] in _TRACKING:
            direction = m.light_dir0[i]
        else:
            direction = m.xmat[m.light_bodyid[i]] @ m.light_dir[i]
        colours = (m.light_ambient[i], m.light_diffuse[i], m.light_specular[i])
        light = Light(None, rotations.unit(direction @ eye.mat), *colours, m.light_castshadow[i])
        light = light._replace(origin=(pos - eye.pos) @ eye.mat)
        if m.light_type[i] != int(_TYPE.mjLIGHT_DIRECTIONAL):
            light = light._replace(pos=light.origin, attenuation=m.light_attenuation[i])
        if m.light_type[i] == int(_TYPE.mjLIGHT_SPOT):
            cone = jnp.cos(jnp.radians(m.light_cutoff[i])), m.light_exponent[i]
            light = light._replace(cone=cone)
        found.append(light)
    dark = np.zeros(3, np.float32)
    return found[:_MOST_LIGHTS] or [Light(None, dark, dark + 0.3, dark, dark)]


def _place(m: Snapshot, kind: str, index: int) -> tuple[jax.Array, jax.Array | None]:
    """A camera's or a light's position, and the point that it aims at, if it does."""
    mode, body, target, pos, pos0, poscom0 = (
        getattr(m, f"{kind}_{name}")[index]
        for name in ("mode", "bodyid", "targetbodyid", "pos", "pos0", "poscom0")
    )
    if mode == int(_MODE.mjCAMLIGHT_TRACK):
        return m.xpos[body] + pos0, None
    if mode == int(_MODE.mjCAMLIGHT_TRACKCOM):
        return m.subtree_com[body] + poscom0, None
    aims = m.xpos if mode == int(_MODE.mjCAMLIGHT_TARGETBODY) else m.subtree_com
    is_aimed = mode != int(_MODE.mjCAMLIGHT_FIXED) and target >= 0
    return m.xpos[body] + m.xmat[body] @ pos, aims[target] if is_aimed else None


def _looking(forward: jax.Array) -> jax.Array:
    """A camera's axes, as level as they can be."""
    back = rotations.unit(-forward)
    right = jnp.cross(jnp.float32([0, 0, 1]), back)
    right = jnp.where(right @ right > 0, rotations.unit(right), jnp.float32([1, 0, 0]))
    return jnp.stack([right, jnp.cross(back, right), back], 1)


def _free_camera(model: mujoco.MjModel) -> Camera:
    view, options = mujoco.MjvCamera(), model.vis.global_
    mujoco.mjv_defaultFreeCamera(model, view)
    around, above = np.radians([view.azimuth, view.elevation])
    forward = np.append(np.cos(above) * np.array([np.cos(around), np.sin(around)]), np.sin(above))
    right = np.array([np.sin(around), -np.cos(around), 0])
    mat = np.column_stack([right, np.cross(right, forward), -forward])
    pos, slope = view.lookat - view.distance * forward, np.tan(np.radians(options.fovy) / 2)
    return Camera(*map(jnp.float32, (pos, mat, slope)))
