"""The environments of the stored runs. Their code is part of those runs' identity: keep it."""

import dataclasses

import jax.numpy as jnp
import mujoco

import mjxctrl
from mjxctrl import mjcf, variations, wrappers

CART = """<mujoco model="cart"><worldbody><body>
  <joint name="rail" type="slide"/><geom size="0.1" mass="1"/>
</body></worldbody><actuator><motor joint="rail" ctrlrange="-2 2"/></actuator></mujoco>"""


class Cart(mjxctrl.Entity):
    def __init__(self, delay):
        super().__init__(mujoco.MjSpec.from_string(CART))
        self.observables["height"] = mjxctrl.Observable(
            lambda physics: physics.data.qpos,
            delay=delay,
            update_interval=variations.Choice([1, 2]),
        )

    def initialize(self, physics, key):
        return self.remember(physics, steps=0)

    def after_step(self, physics, key):
        return self.remember(physics, steps=self.recall(physics, "steps") + 1)


@dataclasses.dataclass(frozen=True)
class Hover(mjxctrl.Task):
    highest: float = 2.0

    def build(self):
        root = mjxctrl.Entity(mjcf.Model("root"))
        root.attach(Cart(delay=3))
        return root

    def initialize(self, physics, key):
        return self.remember(physics, goal=variations.Uniform(0, self.highest)(key))

    def reward(self, physics):
        return -jnp.abs(physics.data.qpos[0] - self.recall(physics, "goal"))

    def metrics(self, physics):
        return {"speed": physics.data.qvel[0]}


def with_every_part():
    """Its state has wrappers' memories, model fields, buffers, and what is remembered."""
    vary = {("dof_armature", 0): variations.Uniform(0.1, 0.2)}
    env = mjxctrl.Env(Hover(), control_timestep=0.02, time_limit=0.12, backend="mujoco", vary=vary)
    return wrappers.EpisodeStatistics(wrappers.FrameStack(env, 2))


def pendulum():
    return mjxctrl.load("pendulum/swingup", backend="mujoco", time_limit=0.2)
