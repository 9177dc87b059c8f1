"""The arm, hand and arena that the manipulator and the stacker share."""

import jax
import jax.numpy as jnp
import mujoco

from mjxctrl.composer.initializers.sampling import random_joints
from mjxctrl.entities import parts
from mjxctrl.physics.physics import Physics
from mjxctrl.rotations import norm

CLOSE = 0.01  # Metres within which two sites count as together.

_JOINTS = [
    "arm_root",
    "arm_shoulder",
    "arm_elbow",
    "arm_wrist",
    "finger",
    "fingertip",
    "thumb",
    "thumbtip",
]
_PADS = [f"{part}_touch" for part in ("palm", "finger", "thumb", "fingertip", "thumbtip")]
_HINGE = {"axis": (0, -1, 0)}
_FLESH = {"density": 500}

# Body, joint, motor, length, radius, damping, range in degrees (0 for none), gear.
_LINKS = (
    ("upper_arm", "arm_root", "root", 0.18, 0.02, 2, 0, 12),
    ("middle_arm", "arm_shoulder", "shoulder", 0.15, 0.017, 1.5, 160, 8),
    ("lower_arm", "arm_elbow", "elbow", 0.12, 0.014, 1, 160, 4),
    ("hand", "arm_wrist", "wrist", 0.03, 0.011, 0.5, 140, 2),
)


def build(name: str, contact_time_constant: float) -> mujoco.MjSpec:
    spec = parts.new_model(name, timestep=0.001)
    spec.option.cone = mujoco.mjtCone.mjCONE_ELLIPTIC
    parts.set_defaults(
        spec.default.geom, friction=0.7, solimp=(0.9, 0.97), solref=contact_time_constant
    )
    parts.set_defaults(spec.default.joint, solimp_limit=(0, 0.99, 0.01), solref_limit=0.005)
    parts.set_defaults(spec.default.site, size=[0.003] * 3, material="site", group=3)
    parts.set_defaults(spec.default.tendon, width=0.01)
    _add_arena(spec)

    body, height = spec.worldbody, 0.4
    for link, joint, motor, length, radius, damping, swing, gear in _LINKS:
        body, height = body.add_body(name=link, pos=(0, 0, height)), length
        body.add_joint(name=joint, damping=damping, range=(-swing, swing), **_HINGE)
        parts.rod(body, link, radius, (0, 0, length), **_FLESH)
        parts.motor(spec, joint, gear, name=motor)
    _add_hand(body)

    parts.linkage(spec, "grasp", {"thumb": 0.5, "finger": 0.5})
    parts.motor(spec, "grasp", gear=2, on_tendon=True)
    parts.coupling(spec, "coupling", {"thumb": -0.5, "finger": 0.5}, width=0.001)
    for pad in _PADS:
        parts.sensor(spec, "touch", pad, site=pad)
    return spec


def add_prop(spec: mujoco.MjSpec, name: str, x: float) -> mujoco.MjsBody:
    """A body free in the arm's plane, whose joints read as its place in the world."""
    body = spec.worldbody.add_body(name=name, pos=(x, 0, 0.4))
    body.add_joint(name=f"{name}_x", type=parts.SLIDE, axis=parts.X, ref=x)
    body.add_joint(name=f"{name}_z", type=parts.SLIDE, axis=parts.Z, ref=0.4)
    body.add_joint(name=f"{name}_y", axis=parts.Y)
    return body


def random_pose(physics: Physics, key: jax.Array) -> Physics:
    """Any pose of the arm in which the hand is symmetric. It turns the props too."""
    physics = random_joints(physics, key)
    return physics.named.data.qpos.at["finger"].set(physics.named.data.qpos["thumb"])


def sense(physics: Physics) -> dict[str, jax.Array]:
    data = physics.named.data
    return {
        "arm_pos": jnp.stack([jnp.sin(data.qpos[_JOINTS]), jnp.cos(data.qpos[_JOINTS])], axis=1),
        "arm_vel": data.qvel[_JOINTS],
        "touch": jnp.log1p(data.sensordata[_PADS]),
    }


def pose(physics: Physics, body: str) -> jax.Array:
    data = physics.named.data
    return jnp.append(data.xpos[body, ["x", "z"]], data.xquat[body, ["qw", "qy"]])


def distance(physics: Physics, site: str, other: str) -> jax.Array:
    return norm(physics.named.data.site_xpos[site] - physics.named.data.site_xpos[other])


def _add_arena(spec: mujoco.MjSpec) -> None:
    world = spec.worldbody
    spec.visual.map.shadowclip = 0.5
    parts.textured(
        spec, "background", texuniform=True, width=800, height=800, rgb1=(0.2, 0.3, 0.4),
        type=mujoco.mjtTexture.mjTEXTURE_2D, builtin=mujoco.mjtBuiltin.mjBUILTIN_FLAT,
        mark=mujoco.mjtMark.mjMARK_RANDOM, markrgb=(1, 1, 1),
    )  # fmt: skip
    parts.floor(spec, (0.4, 0.2, 10))
    for name, x in (("wall1", -1), ("wall2", 1)):
        parts.floor(spec, (0.4, 0.2, 10), name, pos=(0.682843 * x, 0, 0.282843), zaxis=(-x, 0, 1))
    parts.floor(
        spec, (1, 0.5, 10), "background", pos=(0, 0.2, 0.5), zaxis=(0, -1, 0), material="background"
    )
    parts.rod(
        world, "arm_root", 0.024, (0, 0.022, 0.4), (0, -0.022, 0.4), type=parts.CYLINDER,
        material="decoration", **parts.GHOST,
    )  # fmt: skip
    world.add_light(name="light", pos=parts.Z, **parts.SUNLIGHT)
    world.add_camera(name="fixed", pos=(0, -16, 0.4), xyaxes=(*parts.X, *parts.Z), fovy=4)


def _add_hand(hand: mujoco.MjsBody) -> None:
    pad = {"type": parts.BOX, "group": 4}
    hand.add_site(name="grasp", pos=(0, 0, 0.065))
    hand.add_site(name="palm_touch", size=(0.025, 0.005, 0.008), pos=(0, 0, 0.043), **pad)
    pinch = hand.add_body(name="pinch site", pos=(0, 0, 0.09))
    pinch.explicitinertial, pinch.ipos, pinch.mass, pinch.inertia = (
        True,
        (0, 0, 0),
        1e-6,
        [1e-12] * 3,
    )
    pinch.add_site(name="pinch")
    pinch.add_camera(name="hand", pos=(0, -0.3, 0), xyaxes=(*parts.X, *parts.Z), mode=parts.TRACK)

    for palm, name, x, turn in (
        ("palm1", "thumb", 0.03, (0, -90, 0)),
        ("palm2", "finger", -0.03, (0, 90, 180)),
    ):
        parts.rod(hand, palm, 0.008, (x, 0, 0.045), (0, 0, 0.03), **_FLESH)
        digit, knuckle = hand.add_body(name=name, pos=(x, 0, 0.045), euler=turn), (0.02, 0, -0.01)
        digit.add_joint(name=name, damping=0.5, range=(-10, 60), **_HINGE)
        parts.rod(digit, f"{name}1", 0.007, knuckle, **_FLESH)
        parts.rod(digit, f"{name}2", 0.007, (0.04, 0, -0.01), knuckle, **_FLESH)
        digit.add_site(
            name=f"{name}_touch",
            size=(0.018, 0.005, 0.005),
            pos=(0.022, 0, -0.002),
            euler=(0, 15, 0),
            **pad,
        )
        tip = digit.add_body(name=f"{name}tip", pos=(0.05, 0, -0.01))
        tip.add_joint(name=f"{name}tip", damping=0.01, stiffness=0.01, range=(-40, 20), **_HINGE)
        for i, along in ((1, -0.003), (2, 0.003)):
            parts.ball(
                tip, f"{name}tip{i}", 0.008, pos=(along, 0, 0), material="effector", **_FLESH
            )
        tip.add_site(
            name=f"{name}tip_touch", size=(0.012, 0.005, 0.008), pos=(0.003, 0, 0.003), **pad
        )
