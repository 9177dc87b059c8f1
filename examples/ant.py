"""Gymnasium's Ant-v5 as a task, with the same observations and rewards.

mjxctrl rollout examples/ant.py:make --envs 64
"""

import dataclasses
import importlib.resources

import jax
import jax.numpy as jnp
import mujoco

import mjxctrl

CONTROL_TIMESTEP = 0.05


@dataclasses.dataclass(frozen=True)
class Ant(mjxctrl.Task):
    # Gymnasium reads the torso's position as mj_step leaves it, which is not quite the newest.
    extra_fields = ("cfrc_ext", "substep_xpos")

    def build(self):
        path = importlib.resources.files("gymnasium") / "envs/mujoco/assets/ant.xml"
        return mujoco.MjSpec.from_file(str(path))

    def initialize(self, physics, key):
        data, keys = physics.named.data, jax.random.split(key)
        physics = data.qpos.at[:].add(jax.random.uniform(keys[0], (15,), float, -0.1, 0.1))
        physics = physics.named.data.qvel.at[:].set(0.1 * jax.random.normal(keys[1], (14,)))
        return self.remember(physics, x_before=0.0)

    def before_step(self, physics, key):
        return self.remember(physics, x_before=physics.named.data.substep_xpos["torso", "x"])

    def contact_forces(self, physics):
        """Gymnasium computes none before the first step."""
        forces = jnp.clip(physics.named.data.cfrc_ext[1:], -1, 1).ravel()
        return jnp.where(physics.data.time > 0, forces, 0)

    def observe(self, physics):
        data = physics.data
        return {"qpos": data.qpos[2:], "qvel": data.qvel, "forces": self.contact_forces(physics)}

    def reward(self, physics):
        progress = physics.named.data.substep_xpos["torso", "x"] - self.recall(physics, "x_before")
        effort, impact = physics.data.ctrl**2, self.contact_forces(physics) ** 2
        costs = 0.5 * effort.sum() + 5e-4 * impact.sum()
        return progress / CONTROL_TIMESTEP + ~self.terminated(physics) - costs

    def terminated(self, physics):
        height = physics.data.qpos[2]
        return (height < 0.2) | (height > 1.0)


def make(backend="mjx"):
    return mjxctrl.Env(
        Ant(),
        control_timestep=CONTROL_TIMESTEP,
        time_limit=50,
        flat_observation=True,
        backend=backend,
    )


if __name__ == "__main__":
    _, timesteps = mjxctrl.rollout(make("mujoco"), jax.random.key(0))
    print(f"Random actions earn {timesteps.reward.mean():.2f} a step.")
