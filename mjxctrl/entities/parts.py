"""What the built-in models share: the suite's look, and short forms for common elements."""

import itertools
from collections.abc import Mapping, Sequence

import mujoco
import numpy as np
import numpy.typing as npt

from mjxctrl.mjcf.elements import Element

_GEOM, _JOINT, _CAMLIGHT = mujoco.mjtGeom, mujoco.mjtJoint, mujoco.mjtCamLight
PLANE, SPHERE, CAPSULE = _GEOM.mjGEOM_PLANE, _GEOM.mjGEOM_SPHERE, _GEOM.mjGEOM_CAPSULE
ELLIPSOID, CYLINDER, BOX = _GEOM.mjGEOM_ELLIPSOID, _GEOM.mjGEOM_CYLINDER, _GEOM.mjGEOM_BOX
SLIDE = _JOINT.mjJNT_SLIDE
TRACK, TRACK_COM = _CAMLIGHT.mjCAMLIGHT_TRACK, _CAMLIGHT.mjCAMLIGHT_TRACKCOM
LOOK_AT, LOOK_AT_COM = _CAMLIGHT.mjCAMLIGHT_TARGETBODY, _CAMLIGHT.mjCAMLIGHT_TARGETBODYCOM
X, Y, Z = (1, 0, 0), (0, 1, 0), (0, 0, 1)
INVISIBLE, FAINT_RED = (0, 0, 0, 0), (1, 0, 0, 0.3)
Colour = Sequence[float]  # Red, green, blue and alpha.
GHOST = {"contype": 0, "conaffinity": 0}  # Touches nothing.
SOFT_LIGHT = {"diffuse": [0.6] * 3, "specular": [0.3] * 3}
SUNLIGHT = SOFT_LIGHT | {"type": mujoco.mjtLightType.mjLIGHT_DIRECTIONAL}

_SAND, _COPPER, _ROSE = (0.7, 0.5, 0.3, 1), (0.7, 0.4, 0.2, 1), (0.6, 0.3, 0.3, 1)
_GREEN = (0, 0.5, 0.3, 1)
# A material with a highlight fades to it as the reward rises.
_MATERIALS = {
    "self": _SAND, "self_default": _SAND, "self_highlight": _GREEN,
    "effector": _COPPER, "effector_default": _COPPER, "effector_highlight": _GREEN,
    "decoration": (0.3, 0.5, 0.7, 1),
    "eye": (0, 0.2, 1, 1),
    "target": _ROSE, "target_default": _ROSE, "target_highlight": (*_ROSE[:3], 0.4),
    "site": (0.5, 0.5, 0.5, 0.3),
}  # fmt: skip


def new_model(
    name: str, timestep: float, *, disable: Sequence[str] = (), sky_first: bool = True
) -> mujoco.MjSpec:
    """An empty model with the suite's sky, lighting and materials."""
    spec = mujoco.MjSpec()
    spec.modelname, spec.option.timestep = name, timestep
    for feature in disable:
        spec.option.disableflags |= getattr(mujoco.mjtDisableBit, f"mjDSBL_{feature.upper()}")

    headlight = spec.visual.headlight
    headlight.ambient, headlight.diffuse, headlight.specular = [0.4] * 3, [0.8] * 3, [0.1] * 3
    spec.visual.map.znear, spec.visual.quality.shadowsize = 0.01, 2048
    for add in (_add_sky, _add_grid) if sky_first else (_add_grid, _add_sky):
        add(spec)
    for material, rgba in _MATERIALS.items():
        spec.add_material(name=material, rgba=rgba)
    return spec


def _add_sky(spec: mujoco.MjSpec) -> None:
    spec.add_texture(
        name="skybox", type=mujoco.mjtTexture.mjTEXTURE_SKYBOX, width=800, height=800,
        builtin=mujoco.mjtBuiltin.mjBUILTIN_GRADIENT, rgb1=(0.4, 0.6, 0.8), rgb2=(0, 0, 0),
        mark=mujoco.mjtMark.mjMARK_RANDOM, markrgb=(1, 1, 1),
    )  # fmt: skip


def _add_grid(spec: mujoco.MjSpec) -> None:
    textured(
        spec, "grid", texuniform=True, type=mujoco.mjtTexture.mjTEXTURE_2D, width=300, height=300,
        builtin=mujoco.mjtBuiltin.mjBUILTIN_CHECKER, rgb1=(0.1, 0.2, 0.3), rgb2=(0.2, 0.3, 0.4),
        mark=mujoco.mjtMark.mjMARK_EDGE, markrgb=(0.2, 0.3, 0.4),
    ).reflectance = 0.2  # fmt: skip


def textured(
    spec: mujoco.MjSpec, name: str, texuniform: bool = False, **texture: object
) -> mujoco.MjsMaterial:
    """A material, with a texture of the same name."""
    spec.add_texture(name=name, **texture)
    material = spec.add_material(name=name, texuniform=texuniform)
    material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = name
    return material


def set_defaults(element: Element, **values: object) -> None:
    """Sets attributes of, say, `spec.default.geom`. They reach the elements added afterwards."""
    for name, value in values.items():
        current = getattr(element, name)
        if isinstance(current, np.ndarray):  # As in MJCF, a short value leaves the rest as it is.
            current[: np.asarray(value).size] = value
        else:
            setattr(element, name, value)


def frame_free_camera(spec: mujoco.MjSpec, height: float, extent: float = 2) -> None:
    spec.stat.center, spec.stat.extent = (0, 0, height), extent


def floor(
    spec: mujoco.MjSpec, size: Sequence[float], name: str = "floor", **options: object
) -> None:
    spec.worldbody.add_geom(name=name, type=PLANE, size=size, **{"material": "grid"} | options)


def narrow_stage(spec: mujoco.MjSpec) -> None:
    """A small sunlit floor, seen from the front, for what moves in the plane above it."""
    floor(spec, (0.6, 0.2, 10), name="ground")
    spec.worldbody.add_light(name="light", pos=(0, 0, 2), **SUNLIGHT)
    spec.worldbody.add_camera(name="cam0", pos=(0, -1, 0.8), xyaxes=(*X, 0, 1, 2))
    spec.worldbody.add_camera(name="cam1", pos=(0, -1, 0.4), xyaxes=(*X, *Z))


def rod(
    body: mujoco.MjsBody,
    name: str,
    radius: float,
    end: Sequence[float] | np.ndarray,
    start: npt.ArrayLike = (0, 0, 0),
    **options: object,
) -> mujoco.MjsGeom:
    """A capsule, or another `type`, from `start` to `end`."""
    options = {"type": CAPSULE, "material": "self"} | options
    return body.add_geom(name=name, size=(radius, 0, 0), fromto=np.append(start, end), **options)


def bent_rod(
    body: mujoco.MjsBody,
    name: str,
    radius: float,
    outline: Sequence[tuple[float, float]],
    **options: object,
) -> None:
    """Numbered capsules that join (x, z) points."""
    for i, (start, end) in enumerate(itertools.pairwise((x, 0, z) for x, z in outline)):
        rod(body, f"{name}_{i}", radius, end, start, **options)


def axle(
    body: mujoco.MjsBody, name: str, radius: float, half_length: float, **options: object
) -> None:
    """A cylinder along y that shows where a hinge is."""
    start, end = (0, -half_length, 0), (0, half_length, 0)
    rod(body, name, radius, end, start, **{"type": CYLINDER, "material": "decoration"} | options)


def tabletop(spec: mujoco.MjSpec, grid_spacing: float, half_width: float = 0.3) -> None:
    """A square floor with low walls."""
    floor(spec, (half_width, half_width, grid_spacing), name="ground")
    inward = {"wall_x": (1, 0), "wall_y": (0, 1), "wall_neg_x": (-1, 0), "wall_neg_y": (0, -1)}
    for name, (x, y) in inward.items():
        size = (0.02, half_width, 0.02) if x else (half_width, 0.02, 0.02)
        spec.worldbody.add_geom(
            name=name, type=PLANE, pos=(-x * half_width, -y * half_width, 0.02), zaxis=(x, y, 0),
            size=size, material="decoration",
        )  # fmt: skip


def ball(body: mujoco.MjsBody, name: str, radius: float, **options: object) -> mujoco.MjsGeom:
    return body.add_geom(name=name, type=SPHERE, size=(radius, 0, 0), **options)


def marker(
    body: mujoco.MjsBody, name: str, size: npt.ArrayLike, **options: object
) -> mujoco.MjsSite:
    """A site. As in MJCF, a short `size` leaves the rest at the default."""
    site = body.add_site(name=name, **options)
    set_defaults(site, size=size)
    return site


def planar_root(body: mujoco.MjsBody, slides: str = "xz") -> None:
    """Frees `body` in the vertical plane, with joints that neither spring nor drag."""
    free = {"damping": 0, "armature": 0, "stiffness": 0}
    for axis in slides:
        body.add_joint(name=f"root{axis}", type=SLIDE, axis=X if axis == "x" else Z, **free)
    body.add_joint(name="rooty", axis=Y, **free)


def motor(
    spec: mujoco.MjSpec,
    target: str,
    gear: float = 1,
    *,
    name: str | None = None,
    on_tendon: bool = False,
    ctrlrange: tuple[float, float] = (-1, 1),
) -> mujoco.MjsActuator:
    """A motor on a joint or a tendon, named after that by default."""
    transmission = mujoco.mjtTrn.mjTRN_TENDON if on_tendon else mujoco.mjtTrn.mjTRN_JOINT
    return spec.add_actuator(
        name=name or target, target=target, trntype=transmission, gear=(gear, 0, 0, 0, 0, 0),
        ctrlrange=ctrlrange,
    )  # fmt: skip


def linkage(
    spec: mujoco.MjSpec, name: str, weights: Mapping[str, float], **options: object
) -> None:
    """A tendon whose length is a weighted sum of joint positions."""
    tendon = spec.add_tendon(name=name, **options)
    for joint, weight in weights.items():
        tendon.wrap_joint(joint, weight)


def coupling(spec: mujoco.MjSpec, name: str, weights: Mapping[str, float], width: float) -> None:
    """Holds a weighted sum of joint positions at zero, firmly once it is off by `width`."""
    linkage(spec, name, weights)
    spec.add_equality(
        name=name, type=mujoco.mjtEq.mjEQ_TENDON, name1=name, solref=(0.005, 0.5),
        solimp=(0.95, 0.99, width, 0.5, 2),
    )  # fmt: skip


def string(spec: mujoco.MjSpec, name: str, sites: Sequence[str], **options: object) -> None:
    """A tendon that runs straight from site to site."""
    tendon = spec.add_tendon(name=name, **options)
    for site in sites:
        tendon.wrap_site(site)


def sensor(spec: mujoco.MjSpec, kind: str, name: str, **target: str) -> mujoco.MjsSensor:
    """For example `sensor(spec, "touch", "toe_touch", site="toe")`."""
    ((object_type, object_name),) = target.items()
    return spec.add_sensor(
        name=name,
        type=getattr(mujoco.mjtSensor, f"mjSENS_{kind.upper()}"),
        objtype=getattr(mujoco.mjtObj, f"mjOBJ_{object_type.upper()}"),
        objname=object_name,
    )
