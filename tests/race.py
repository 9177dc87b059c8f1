"""The simplest task with players: three masses of 1 kg, each on its own rail."""

import dataclasses

import jax.numpy as jnp
import numpy as np

import mjxctrl
from tests.support import XmlTask

_CART = '<body pos="{0} 0 0"><joint name="r{0}" type="slide"/><geom size="0.1" mass="1"/></body>'
_MOTOR = '<motor joint="r{0}" ctrlrange="-{0} {0}"/>'
RAILS = f"""
<mujoco><option timestep="0.01" gravity="0 0 0"/>
  <worldbody>{"".join(map(_CART.format, (1, 2, 3)))}</worldbody>
  <actuator>{"".join(map(_MOTOR.format, (1, 2, 3)))}</actuator>
</mujoco>
"""
PUSHES = np.array([[1], [-1], [2]], np.float32)


@dataclasses.dataclass(frozen=True)
class Race(XmlTask):
    xml: str = RAILS
    num_players = 3

    def observe(self, physics):
        return {"speed": physics.data.qvel, "bib": jnp.arange(6.0).reshape(3, 2)}

    def reward(self, physics):
        return physics.data.qvel

    def terminated(self, physics):
        return physics.data.qvel[2] > 0.25

    def metrics(self, physics):
        return {"lead": physics.data.qpos.max()}


def race(task=None, **options):
    return mjxctrl.Env(task or Race(), control_timestep=0.1, backend="mujoco", **options)
