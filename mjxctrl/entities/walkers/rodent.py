"""The rat."""

import jax

from mjxctrl.entities import assets, parts
from mjxctrl.entities.walkers.animal import Animal
from mjxctrl.physics.physics import Physics


class Rodent(Animal):
    """A rat with 38 position actuators. It needs the `assets` extra.

    Args:
      camera: Observes an egocentric image.
    """

    _unseen_groups = (1, 2)

    def __init__(self, *, camera: bool = False):
        spec = assets.read_model("locomotion/walkers/assets/rodent.xml")
        # The file's own limits reserve 3.4 GB for each MjData. With a few, a process cannot fork.
        spec.njmax, spec.nconmax, spec.memory = -1, -1, 2**27
        speeds = [parts.sensor(spec, "tendonvel", x.name, tendon=x.name) for x in spec.tendons]
        super().__init__(
            spec,
            torso="torso",
            feet=["foot_L", "foot_R", "hand_L", "hand_R", "vertebra_C1"],  # The last is its tail.
            end_effectors=["lower_arm_R", "lower_arm_L", "foot_R", "foot_L"],
            head="skull",
            camera=camera,
        )
        tendons = self.model.find_all("tendon")
        self._sense(
            tendons_pos=lambda physics: physics.bind(tendons).length,
            tendons_vel=lambda physics: physics.bind(speeds).sensordata,
        )

    def uprightness(self, physics: Physics) -> jax.Array:
        """The lesser of the torso's and the pelvis's."""
        return physics.bind(self._bodies(["torso", "pelvis"])).xmat[:, 8].min()
