"""Kinova's Jaco arm and its three-finger hand."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import mujoco
from jax.typing import ArrayLike

from mjxctrl.composer.entity import Entity
from mjxctrl.composer.observation.observable import Observable
from mjxctrl.entities import assets, parts
from mjxctrl.physics.physics import Physics

# The most speed in rad/s, and the most torque in N m.
_SHOULDER, _WRIST, _FINGER = (math.radians(36), 30.5), (math.radians(48), 6.8), (5.0, 1.0)


class JacoArm(Entity):
    """Six joints, each driven at a speed. It needs the `assets` extra.

    It observes each angle's sine and cosine, the speeds, and each torque t as sign(t) log(1 + |t|).

    Attributes:
      hinges: From the base to the wrist.
      wrist_site: Where a hand is attached.
    """

    def __init__(self) -> None:
        super().__init__(spec := assets.read_model("third_party/kinova/jaco_arm.xml"))
        self.hinges, self.wrist_site = self.joints, self.model.find("site", "wristsite")
        self._gauges = []
        for joint, limits in zip(self.hinges, [_SHOULDER] * 3 + [_WRIST] * 3, strict=True):
            _drive(spec, joint, 500, *limits)
            site = parts.marker(joint.parent, f"{joint.name}_site", 0.001, group=4)
            self._gauges.append(
                parts.sensor(spec, "torque", f"{joint.name}_torque", site=site.name)
            )
        self.observables |= _observables(
            joints_pos=self._angles,
            joints_torque=self._torques,
            joints_vel=lambda physics: physics.bind(self.hinges).qvel,
        )

    def _angles(self, physics: Physics) -> jax.Array:
        angles = physics.bind(self.hinges).qpos
        return jnp.stack([jnp.sin(angles), jnp.cos(angles)], -1)

    def _torques(self, physics: Physics) -> jax.Array:
        sensed = physics.bind(self._gauges).sensordata.reshape(-1, 3)
        torques = (sensed * physics.bind(self.hinges).axis).sum(-1)
        return jnp.sign(torques) * jnp.log1p(jnp.abs(torques))


class JacoHand(Entity):
    """Three fingers, each driven at a speed; a positive one closes. It needs the `assets` extra.

    Attributes:
      pinch_site: Where the fingertips meet.
    """

    def __init__(self) -> None:
        super().__init__(spec := assets.read_model("third_party/kinova/jaco_hand.xml"))
        self.pinch_site = self.model.find("site", "pinchsite")
        self._fingers = self.joints
        for joint in self._fingers:
            _drive(spec, joint, 10, *_FINGER)
        self.observables |= _observables(
            joints_pos=lambda physics: physics.bind(self._fingers).qpos,
            joints_vel=lambda physics: physics.bind(self._fingers).qvel,
            pinch_site_pos=self.position,
            pinch_site_rmat=lambda physics: physics.bind(self.pinch_site).xmat,
        )

    def position(self, physics: Physics) -> jax.Array:
        """Of the pinch site, in the world."""
        return physics.bind(self.pinch_site).xpos

    def set_grasp(self, physics: Physics, closure: ArrayLike) -> Physics:
        """From 0, open, to 1, shut: one number, or one for each finger."""
        fingers = physics.bind(self._fingers)
        wide, shut = fingers.range.T
        return fingers.set(qpos=wide + (shut - wide) * jnp.asarray(closure))


def _drive(
    spec: mujoco.MjSpec, joint: mujoco.MjsJoint, gain: float, speed: float, torque: float
) -> None:
    motor = parts.motor(spec, joint.name, ctrlrange=(-speed, speed))
    motor.set_to_velocity(gain)
    motor.forcerange = (-torque, torque)


def _observables(**functions: Callable[[Physics], jax.Array]) -> dict[str, Observable]:
    return {name: Observable(function, buffer_size=1) for name, function in functions.items()}
