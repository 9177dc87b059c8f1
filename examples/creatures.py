# %% [markdown]
# # Creatures
#
# A model is made of models. Here a leg is attached to a torso several times, and six such creatures
# to an arena. Then sinusoids drive them.

# %%
import imageio
import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import mujoco
import numpy as np

import mjxctrl
from mjxctrl import mjcf, variations

GEOM = mujoco.mjtGeom


# %% [markdown]
# A leg has a hip that swings, a knee that bends, and a position servo on each. Its names are its
# own: every copy can have a `hip`.


# %%
def make_leg(length, rgba):
    leg = mjcf.Model("leg")
    leg.default.joint.damping[0], leg.default.joint.armature = 0.4, 0.005
    leg.default.geom.type, leg.default.geom.rgba = GEOM.mjGEOM_CAPSULE, rgba
    leg.default.geom.conaffinity = 0  # Creatures touch the arena, and not each other.

    thigh = leg.worldbody.add_body(name="thigh")
    thigh.add_joint(name="hip", axis=(0, 0, 1))
    thigh.add_geom(size=(length / 6, 0, 0), fromto=(0, 0, 0, length, 0, 0))
    shin = thigh.add_body(name="shin", pos=(length, 0, 0))
    shin.add_joint(name="knee", axis=(0, 1, 0))
    shin.add_geom(size=(length / 7, 0, 0), fromto=(0, 0, 0, 0, 0, -length))
    for joint in ("hip", "knee"):
        servo = leg.add_actuator(name=joint, target=joint, trntype=mujoco.mjtTrn.mjTRN_JOINT)
        servo.set_to_position(kp=4)
        servo.ctrlrange = (-0.9, 0.9)
    return leg


# %% [markdown]
# A creature attaches a leg at each of several sites around its torso. They become `leg/`, `leg_1/`
# and so on.


# %%
def make_creature(legs, rgba, radius=0.07):
    creature = mjcf.Model("creature")
    creature.worldbody.add_geom(name="torso", size=(radius, 0, 0), rgba=rgba, conaffinity=0)
    for degrees in np.linspace(0, 360, legs, endpoint=False):
        outward = np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees)), 0])
        site = creature.worldbody.add_site(pos=radius * outward, euler=(0, 0, degrees))
        creature.attach(make_leg(0.12, rgba), site)
    return creature


def make_arena(camera_distance):
    arena = mjcf.from_string(f"""
    <mujoco model="arena">
      <option timestep="0.005"/>
      <visual><headlight ambient="0.4 0.4 0.4"/></visual>
      <asset>
        <texture name="tiles" type="2d" builtin="checker" width="64" height="64"
                 rgb1="0.25 0.3 0.35" rgb2="0.35 0.4 0.45"/>
        <material name="tiles" texture="tiles" texuniform="true" texrepeat="4 4"/>
      </asset>
      <worldbody>
        <geom name="floor" type="plane" size="8 8 0.1" material="tiles"/>
        <light pos="1 -1 4" dir="-1 1 -4"/>
        <camera pos="0 {-camera_distance} {camera_distance}" euler="45 0 0"/>
      </worldbody>
    </mujoco>""")
    return arena


# %% [markdown]
# A `Task` says what to simulate and what to observe. `physics.bind` reads the fields of elements,
# whatever names they have come to have. A variation gives each creature its colour.


# %%
class Parade(mjxctrl.Task):
    def __init__(self):
        self.arena, self.torsos = make_arena(camera_distance=2.2), []
        colour = variations.Hsv(variations.Sequence(np.arange(6) / 6), 0.6, 0.9)
        for i, legs in enumerate(range(3, 9)):
            creature = make_creature(legs, colour(jax.random.key(0), index=i))
            self.arena.attach(creature, freejoint=True).pos = (i % 3 - 1, i // 3 - 0.5, 0.15)
            self.torsos.append(creature.find("geom", "torso"))

    def build(self):
        return self.arena

    def observe(self, physics):
        return {"torsos": physics.bind(self.torsos).xpos, "time": physics.data.time}

    def reward(self, physics):
        return 0.0


# %% [markdown]
# Each servo follows a sinusoid with a phase of its own. `env.step` is a pure function, so one
# `lax.scan` runs the whole episode. The `mujoco` backend suits a single large scene.

# %%
if __name__ == "__main__":
    parade = Parade()
    env = mjxctrl.Env(parade, control_timestep=0.04, backend="mujoco")
    phases = jax.random.uniform(jax.random.key(1), env.action_spec().shape, maxval=2 * np.pi)

    def step(state, _):
        action = 0.8 * jnp.sin(6 * state.physics.data.time + phases)
        state, timestep = env.step(state, action)
        return state, (state, timestep.observation["torsos"])

    _, (states, paths) = jax.lax.scan(step, env.reset(jax.random.key(0))[0], length=150)
    states = jax.device_get(states)
    moments = (jax.tree.map(lambda x, i=i: x[i], states) for i in range(len(paths)))
    imageio.mimwrite("creatures.mp4", [env.render(state) for state in moments], fps=25)

    _, axes = plt.subplots(figsize=(6, 4), layout="constrained")
    for i, torso in enumerate(parade.torsos):
        axes.plot(*paths[:, i, :2].T, color=torso.rgba, label=f"{i + 3} legs")
        axes.plot(*paths[0, i, :2], "o", color=torso.rgba)
    axes.set(xlabel="x (m)", ylabel="y (m)", aspect="equal", title="Torsos, from the dots on")
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    plt.savefig("creatures.png")
    print("Wrote creatures.mp4 and creatures.png.")
