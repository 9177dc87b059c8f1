# %% [markdown]
# # A creature learns to press a button
#
# It must walk to the button and lean on it with a force that each episode asks for. It feels that
# force late, and through noise.

# %%
import os

import imageio
import jax
import jax.numpy as jnp
import mujoco
from creatures import GEOM, make_arena, make_creature

import mjxctrl
from mjxctrl import Observable, mjcf, variations

STEPS = int(os.environ.get("STEPS", 400_000))


# %% [markdown]
# An `Entity` is a model with observables, hooks and a memory. The button remembers the force that
# it wants, and counts the substeps in which it gets it. Hooks return a new physics.


# %%
class Button(mjxctrl.Entity):
    def __init__(self):
        super().__init__(mjcf.Model("button"))
        shape = {"type": GEOM.mjGEOM_BOX, "size": (0.2, 0.2, 0.01)}
        self.pad = self.model.worldbody.add_geom(**shape, rgba=(0.8, 0.2, 0.2, 1))
        self.model.worldbody.add_site(name="zone", **shape, group=3).size += 0.005
        self.sensor = self.model.add_sensor(
            type=mujoco.mjtSensor.mjSENS_TOUCH, objtype=mujoco.mjtObj.mjOBJ_SITE, objname="zone"
        )
        self.observables["wanted"] = Observable(lambda physics: self.recall(physics, "wanted"))
        self.observables["force"] = Observable(
            self.force,
            buffer_size=10,
            aggregator="mean",
            delay=variations.UniformInteger(2, 8),
            corruptor=variations.Additive(variations.Normal(0, 0.5)),
        )

    def force(self, physics):
        return physics.bind(self.sensor).sensordata[0]

    def initialize(self, physics, key):
        return self.remember(physics, wanted=variations.Uniform(6, 16)(key), pressed=0)

    def before_step(self, physics, key):
        return self.remember(physics, pressed=0)

    def after_substep(self, physics, key):
        is_right = jnp.abs(self.force(physics) - self.recall(physics, "wanted")) < 3
        physics = physics.bind(self.pad).set(rgba=jnp.array([~is_right, is_right, 0.2, 1.0]))
        return self.remember(physics, pressed=self.recall(physics, "pressed") + is_right)


class Creature(mjxctrl.Entity):
    def __init__(self, legs):
        super().__init__(make_creature(legs, rgba=(0.9, 0.7, 0.3, 1)))
        self.observables = {
            "angles": Observable(lambda physics: physics.bind(self.joints).qpos),
            "speeds": Observable(lambda physics: physics.bind(self.joints).qvel),
            "up": Observable(lambda physics: self.to_local(physics, (0, 0, 1))),
        }


# %% [markdown]
# The task attaches its entities, places the creature for each episode, and adds an observable of
# its own: where the button is, as the creature sees it.


# %%
class Press(mjxctrl.Task):
    def __init__(self):
        self.arena = mjxctrl.Entity(make_arena(camera_distance=1.2))
        self.creature, self.button = Creature(legs=4), Button()
        self.arena.attach(self.creature, freejoint=True)
        self.arena.attach(self.button)
        self.observables = {"button": Observable(self.button_from_creature)}

    def build(self):
        return self.arena

    def initialize(self, physics, key):
        heading = variations.AxisAngle((0, 0, 1), variations.Uniform(0, 2 * jnp.pi))
        beside = [variations.Uniform(0.3, 0.6), variations.Uniform(-0.3, 0.3), 0.15]
        return mjxctrl.initializers.place_props(physics, key, [self.creature], beside, heading)

    def button_from_creature(self, physics):
        position, _ = self.creature.get_pose(physics)
        return self.creature.to_local(physics, physics.bind(self.button.pad).xpos - position)

    def reward(self, physics):
        return self.button.recall(physics, "pressed") / 10


# %% [markdown]
# `check_task` runs the contract that the built-in tasks keep. Then SAC trains on a batch, with
# another floor friction in every episode. A return is at most 100.

# %%
if __name__ == "__main__":
    options = {
        "control_timestep": 0.05,
        "time_limit": 5.0,
        "vary": {("geom_friction", "floor", 0): variations.Uniform(1, 1.5)},
    }
    mjxctrl.testing.check_task(Press(), **options)
    env = mjxctrl.Env(Press(), backend="mujoco", **options)
    policy = mjxctrl.agents.train(env, "runs/button", agent="sac", steps=STEPS, resume=True)

    keys = jax.random.split(jax.random.key(1), 64)
    for name, actor in {"Random": None, "Trained": policy}.items():
        _, timesteps = jax.vmap(lambda key, actor=actor: mjxctrl.rollout(env, key, actor))(keys)
        print(f"{name} return: {timesteps.reward.sum(1).mean():.1f}")

    (state, timestep), frames = env.reset(keys[0]), []
    while not timestep.last():
        frames.append(env.render(state))
        state, timestep = env.step(state, policy(timestep.observation))
    imageio.mimwrite("button.mp4", frames, fps=20)
