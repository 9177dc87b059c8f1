"""A task so simple that its outcomes can be worked out by hand: a mass of 1 kg on a rail."""

import dataclasses

import jax
import numpy as np
import pytest

import mjxctrl
from tests.support import XmlTask

SLIDER = """
<mujoco><option timestep="0.01" gravity="0 0 0"/><worldbody>
  <site name="goal" pos="0 0 1"/>
  <body name="cart"><joint name="rail" type="slide" range="-9 9"/><geom size="0.1" mass="1"/></body>
</worldbody><actuator><motor joint="rail" ctrlrange="-2 2"/></actuator></mujoco>
"""
KEY, PUSH = jax.random.key(0), np.ones(1, np.float32)
each_backend = pytest.mark.parametrize("backend", ["mujoco", "mjx", "kernel"])


@dataclasses.dataclass(frozen=True)
class Slide(XmlTask):
    xml: str = SLIDER

    def initialize(self, physics, key):
        return physics.named.model.site_pos.at["goal", "x"].set(jax.random.uniform(key))

    def observe(self, physics):
        return {"z": physics.data.qpos, "goal": physics.named.data.site_xpos["goal", "x"]}

    def terminated(self, physics):
        return physics.data.qvel[0] > 0.25

    def metrics(self, physics):
        return {"speed": physics.data.qvel[0]}


def slider(backend="mujoco", task=None, **options):
    return mjxctrl.Env(task or Slide(), control_timestep=0.1, backend=backend, **options)
