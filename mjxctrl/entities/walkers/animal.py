"""What the two walkers that are read from dm_control's data have in common."""

from collections.abc import Sequence

import jax.numpy as jnp
import mujoco

from mjxctrl.entities.walkers.walker import Walker

_STRONG_TORQUE = 30  # Newton metres, which are sensed as tanh(1).


class Animal(Walker):
    """A walker with a head, which also senses its actuators' activation."""

    def __init__(
        self,
        spec: mujoco.MjSpec,
        torso: str,
        feet: Sequence[str],
        end_effectors: Sequence[str],
        head: str,
        camera: bool,
    ):
        super().__init__(spec, torso, feet, end_effectors, camera=camera)
        self.head = self.model.find("body", head)
        filtered = [x for x in self.actuators if x.dyntype != mujoco.mjtDyn.mjDYN_NONE]
        torques = self._readings("torque")
        self._sense(
            actuator_activation=lambda physics: physics.bind(filtered).act,
            appendages_pos=lambda physics: self._places(physics, [*self.end_effectors, self.head]),
            sensors_torque=lambda physics: jnp.tanh(torques(physics) / _STRONG_TORQUE),
        )
        self._offer(head_height=lambda physics: physics.bind(self.head).xpos[2])
