"""The CMU humanoid, with a position servo or a motor on each of its 56 joints."""

from typing import cast

import mujoco

from mjxctrl.entities import assets, parts
from mjxctrl.entities.parts import Colour
from mjxctrl.entities.walkers import rescaling
from mjxctrl.entities.walkers.animal import Animal
from mjxctrl.errors import UsageError, check_switches

# Joints without their side. A tuple is for the x, y and z joints, and a number for all of them.
_ByJoint = dict[str, float | tuple[float | None, ...]]
_STIFFNESS_2019: _ByJoint = {
    "femur": (120, 80, 80), "tibia": 80, "foot": 50, "toes": 20, "lowerback": 150, "upperback": 80,
    "thorax": 100, "lowerneck": 20, "upperneck": 20, "head": 20, "clavicle": 20, "humerus": 60,
    "radius": 60, "wrist": 20, "hand": 20, "fingers": 20, "thumb": 20,
}  # fmt: skip
_STRENGTH_2019 = _STIFFNESS_2019 | {"lowerback": 120, "thorax": 80}
_STIFFNESS_2020: _ByJoint = {
    "femur": (300, 200, 200), "tibia": 160, "foot": (120, None, 50), "toes": 20,
    "lowerback": (300, 180, 200), "upperback": (300, 80, 200), "thorax": (300, 80, 200),
    "lowerneck": 120, "upperneck": 60, "head": 40, "clavicle": 80, "humerus": 120, "radius": 90,
    "wrist": 20, "hand": 20, "fingers": 20, "thumb": 20,
}  # fmt: skip
_DAMPING_2020: _ByJoint = {
    "femur": (15, 10, 10), "tibia": 8, "foot": (6, None, 3), "toes": 1, "lowerback": (15, 20, 20),
    "upperback": (15, 8, 12), "thorax": (15, 8, 12), "lowerneck": 20, "upperneck": 10, "head": 2,
    "clavicle": 20, "humerus": 6, "radius": 5, "wrist": 1, "hand": 1, "fingers": 1, "thumb": 1,
}  # fmt: skip
_HIP_HEIGHT = {2019: 0.94, 2020: 1.143}
_FACING_FORWARD = (0.859, 1, 1, 0.859)
_SCALE_2020, _MASS_2020 = 1.2, 70.0


class CMUHumanoid(Animal):
    """An action from -1 to 1 is a target across a joint's range. It needs the `assets` extra.

    Args:
      version: 2019, or 2020 for the larger and stronger one, whose targets are filtered.
      camera: Observes an egocentric image.
      marker_rgba: The colour of its forearms.
      position_control: If not, an action is a torque for each joint.
    """

    _unseen_groups = (1,)

    def __init__(
        self,
        version: int = 2019,
        *,
        camera: bool = False,
        marker_rgba: Colour | None = None,
        position_control: bool = True,
    ):
        check_switches(position_control=position_control)
        if version not in _HIP_HEIGHT:
            raise UsageError(f"version must be 2019 or 2020; got {version!r}.")
        spec = assets.read_model(f"locomotion/walkers/assets/humanoid_CMU_V{version}.xml")
        spec.compiler.degree = False  # The 2019 file leaves that to its arena.
        if version == 2020:
            _add_face(spec)
            rescaling.resize(spec, _SCALE_2020, _SCALE_2020)
            rescaling.set_mass(spec, "root", _MASS_2020)
        if position_control:
            _replace_motors(spec, version)
        if marker_rgba is not None:
            spec.geom("lradius").rgba = spec.geom("rradius").rgba = marker_rgba
        super().__init__(
            spec,
            torso="root",
            feet=["lfoot", "rfoot"],
            end_effectors=["rradius", "lradius", "rfoot", "lfoot"],
            head="head",
            camera=camera,
        )
        self.tracked_bodies.remove(self.torso)
        self._upright = (0, 0, _HIP_HEIGHT[version]), _FACING_FORWARD


def _replace_motors(spec: mujoco.MjSpec, version: int) -> None:
    for motor in list(spec.actuators):
        spec.delete(motor)
    for joint in sorted(spec.joints, key=lambda joint: joint.name):
        stiffness = _look_up(_STIFFNESS_2019 if version == 2019 else _STIFFNESS_2020, joint.name)
        strength = _look_up(_STRENGTH_2019, joint.name) if version == 2019 else stiffness
        low, high = joint.range
        reach = (high - low) / 2
        servo = parts.motor(spec, joint.name)
        parts.set_defaults(
            servo, biastype=mujoco.mjtBias.mjBIAS_AFFINE, gainprm=stiffness * reach,
            biasprm=(stiffness * (low + reach), -stiffness), forcerange=(-strength, strength),
        )  # fmt: skip
        if version == 2020:
            parts.set_defaults(servo, dyntype=mujoco.mjtDyn.mjDYN_FILTER, dynprm=0.03)
            parts.set_defaults(joint, damping=_look_up(_DAMPING_2020, joint.name))


def _look_up(table: _ByJoint, joint: str) -> float:
    """For a joint such as "lfemurrx" or "headry"."""
    part, axis = joint[:-2], "xyz".index(joint[-1])
    value = table[part] if part in table else table[part[1:]]
    return cast(float, value[axis]) if isinstance(value, tuple) else value


def _add_face(spec: mujoco.MjSpec) -> None:
    head = spec.body("head")
    weightless = {"type": parts.CAPSULE, "mass": 0, **parts.GHOST}
    head.add_geom(
        name="face", size=(0.065, 0.014, 0), pos=(0.000341465, 0.048184, 0.01),
        quat=(0.717887, 0.696142, -0.00493334, 0), **weightless,
    )  # fmt: skip
    face = head.add_body(name="face", pos=(0, 0.039, 0.11))
    face.add_geom(name="nose", size=(0.02, 0.01, 0), quat=(1, 0.7, 0, 0), group=1, **weightless)
