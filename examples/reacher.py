"""A task of one's own: a two-link reacher, run through Gymnasium and as 4,096 in one batch."""

import dataclasses

import jax
import jax.numpy as jnp
import mujoco

import mjxctrl


@dataclasses.dataclass(frozen=True)
class Reach(mjxctrl.Task):
    def build(self):
        spec = mujoco.MjSpec()
        spec.option.timestep, spec.option.gravity = 0.01, (0, 0, 0)
        spec.worldbody.add_site(name="target", pos=(0.5, 0, 0.4), size=[0.05] * 3)
        link, end = spec.worldbody, (0.3, 0, 0)
        for joint, pos in (("shoulder", (0, 0, 0.4)), ("elbow", end)):
            link = link.add_body(pos=pos)
            link.add_joint(name=joint, axis=(0, 1, 0), damping=0.1)
            link.add_geom(
                type=mujoco.mjtGeom.mjGEOM_CAPSULE,
                size=[0.02] * 3,
                fromto=(0, 0, 0, *end),
                mass=0.2,
            )
            spec.add_actuator(trntype=mujoco.mjtTrn.mjTRN_JOINT, target=joint, ctrlrange=(-1, 1))
        link.add_site(name="tip", pos=end)
        return spec

    def initialize(self, physics, key):
        return physics.named.data.qpos.at[:].set(jax.random.uniform(key, (2,), float, -0.1, 0.1))

    def observe(self, physics):
        data, sites = physics.data, physics.named.data.site_xpos
        return {
            "qpos": data.qpos,
            "qvel": data.qvel,
            "tip": sites["tip"],
            "target": sites["target"],
        }

    def metrics(self, physics):
        sites = physics.named.data.site_xpos
        distance = jnp.linalg.norm(sites["tip"] - sites["target"])
        return {"distance": distance, "success": distance < 0.05}

    def reward(self, physics):
        effort = jnp.sum(jnp.clip(physics.data.ctrl, -1, 1) ** 2)
        return -self.metrics(physics)["distance"] - 0.01 * effort

    def terminated(self, physics):
        return self.metrics(physics)["success"]


def make(backend):
    return mjxctrl.Env(Reach(), control_timestep=0.05, time_limit=10.0, backend=backend)


if __name__ == "__main__":
    one = mjxctrl.adapters.to_gymnasium(make("mujoco"))
    one.reset(seed=0)
    one.action_space.seed(0)
    terminated = truncated = False
    while not (terminated or truncated):
        observation, reward, terminated, truncated, info = one.step(one.action_space.sample())
    print(f"One random episode ended {info['distance']:.2f} m from the target.")

    env = make("mjx")
    keys = jax.random.split(jax.random.key(0), 4096)
    _, timesteps = jax.jit(jax.vmap(lambda key: mjxctrl.rollout(env, key)))(keys)
    reached = (timesteps.discount == 0).any(axis=1)
    print(f"Of 4,096 random episodes, {reached.sum()} reached it.")
