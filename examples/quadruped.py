"""Unitree's Go1, from MuJoCo Menagerie, is rewarded for following a velocity command.

    ROBOT=mujoco_menagerie/unitree_go1/scene.xml mjxctrl train examples/quadruped.py:make --out go1

Without ROBOT, the model comes from the mujoco-menagerie package, if that is installed.
docs/robots.md has settings with which PPO learns it in under 20 minutes.
"""

import dataclasses
import importlib.util
import os

import jax
import jax.numpy as jnp
import mujoco

import mjxctrl
from mjxctrl.variations import Uniform

FEET = ["FR", "FL", "RR", "RL"]
FASTEST = (1.0, 0.5, 1.0)  # Forwards and sideways in m/s, and turning in rad/s.
REACH = 0.3  # Radians from the standing pose at an action of 1.
CONTROL_TIMESTEP, STRIDE = 0.02, 0.5  # Seconds.


def scene():
    if "ROBOT" in os.environ:
        return mujoco.MjSpec.from_file(os.environ["ROBOT"])
    if not importlib.util.find_spec("mujoco_menagerie"):
        raise SystemExit("Set ROBOT to unitree_go1/scene.xml, or pip install mujoco-menagerie.")
    return importlib.import_module("mujoco_menagerie").get("unitree_go1").spec()


@dataclasses.dataclass(frozen=True)
class Follow(mjxctrl.Task):
    """A fall ends the episode, so training may leave out all contacts but those of the feet."""

    feet_only: bool = True

    extra_fields = ("contact",)

    def build(self):
        spec = scene()
        if self.feet_only:
            spec.option.timestep = 0.005
            for geom in spec.body("trunk").find_all("geom"):
                geom.contype, geom.conaffinity = 0, int(geom.name in FEET)
        return spec

    def action_spec(self, actuators):
        return actuators.replace(minimum=-1, maximum=1)

    def act(self, physics, action):
        standing = physics.mj_model.key("home").ctrl
        return physics.named.data.ctrl.at[:].set(standing + REACH * jnp.clip(action, -1, 1))

    def initialize(self, physics, key):
        physics = physics.named.data.qpos.at[:].set(physics.mj_model.key("home").qpos)
        command = jax.random.uniform(key, (3,), float, -1, 1) * jnp.array(FASTEST)
        return self.remember(physics, command=command)

    def velocity(self, physics):
        """Of the trunk, in its own frame: linear, and then angular."""
        turn, qvel = physics.named.data.xmat["trunk"].reshape(3, 3), physics.data.qvel
        return jnp.concatenate([qvel[:3] @ turn, qvel[3:6]])

    def feet_down(self, physics):
        return jnp.stack([physics.contact_force(foot)[2] > 1 for foot in FEET])

    def observe(self, physics):
        phase = 2 * jnp.pi * physics.data.time / STRIDE
        return {
            "command": self.recall(physics, "command"),
            "velocity": self.velocity(physics),
            "up": physics.named.data.xmat["trunk", ["zx", "zy", "zz"]],
            "angles": physics.data.qpos[7:],
            "speeds": physics.data.qvel[6:],
            "feet_down": self.feet_down(physics).astype(float),
            "phase": jnp.stack([jnp.sin(phase), jnp.cos(phase)]),
        }

    def metrics(self, physics):
        error = self.velocity(physics)[jnp.array([0, 1, 5])] - self.recall(physics, "command")
        return {"speed_error": jnp.linalg.norm(error[:2]), "turn_error": jnp.abs(error[2])}

    def reward(self, physics):
        errors = self.metrics(physics)
        tracking = jnp.exp(-4 * errors["speed_error"] ** 2), jnp.exp(-4 * errors["turn_error"] ** 2)
        # In a trot, diagonal feet are down together.
        beat = physics.data.time / STRIDE % 1 < 0.5
        trotting = jnp.mean(self.feet_down(physics) == jnp.stack([beat, ~beat, ~beat, beat]))
        wobble = jnp.sum(self.velocity(physics)[2:5] ** 2 * jnp.array([1, 0.05, 0.05]))
        return (0.5 * tracking[0] + 0.25 * tracking[1] + 0.25 * trotting) * jnp.exp(-wobble / 2)

    def terminated(self, physics):
        upright, height = physics.named.data.xmat["trunk", "zz"], physics.data.qpos[2]
        return (upright < 0.7) | (height < 0.18)


def make(backend="mjx", feet_only=True):
    vary = {
        ("body_mass", "trunk"): Uniform(4.5, 6.5),
        ("geom_friction", tuple(FEET), 0): Uniform(0.5, 1.1),
    }
    return mjxctrl.Env(
        Follow(feet_only),
        control_timestep=CONTROL_TIMESTEP,
        time_limit=10,
        backend=backend,
        vary=vary,
    )


if __name__ == "__main__":
    _, timesteps = mjxctrl.rollout(make("mujoco"), jax.random.key(0))
    print(f"Random actions earn {timesteps.reward.mean():.2f} a step.")
