"""A manipulation task of one's own: push a box onto a mark on the table."""

import jax
import jax.numpy as jnp
import mujoco

import mjxctrl
from mjxctrl import initializers, manipulation
from mjxctrl.rewards import tolerance

HALF_SIDE = 0.03


class Push(manipulation.Manipulation):
    def __init__(self):
        super().__init__()
        self.box = manipulation.Box(size=[HALF_SIDE] * 3, mass=0.1)
        self.add(self.box)
        self.mark = self.table.model.worldbody.add_site(
            type=mujoco.mjtGeom.mjGEOM_CYLINDER, size=(0.05, 0.001, 0), rgba=(0, 1, 0, 0.5)
        )
        self.observables["mark"] = mjxctrl.Observable(lambda x: x.bind(self.mark).pos)
        self.hand_area = self.workspace("hand_area", 0.1, low=0.15, high=0.3)
        self.box_area = self.workspace("box_area", 0.1, HALF_SIDE + 1e-4, HALF_SIDE + 1e-4)
        self.mark_area = self.workspace("mark_area", 0.2, low=0, high=0)

    def initialize(self, physics, key):
        mark_key, hand_key, box_key = jax.random.split(key, 3)
        physics = physics.bind(self.mark).set(pos=self.mark_area(mark_key))
        physics = self.place_hand(physics, hand_key, self.hand_area, ignoring=[self.box])
        return initializers.place_props(physics, box_key, [self.box], self.box_area)

    def reward(self, physics):
        position, _ = self.box.get_pose(physics)
        gap = jnp.linalg.norm((position - physics.bind(self.mark).pos)[:2])
        return tolerance(gap, (0, 0.02), margin=0.1)


if __name__ == "__main__":
    env = mjxctrl.Env(Push(), control_timestep=0.04, time_limit=10, backend="mujoco")
    states, _ = jax.jit(jax.vmap(env.reset))(jax.random.split(jax.random.key(0), 8))
    states, timesteps = jax.jit(jax.vmap(env.step))(states, jnp.zeros((8, 9)))
    print("Observations:", *timesteps.observation)
    print("Rewards:", timesteps.reward)
