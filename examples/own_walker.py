"""Puts a walker of your own in a corridor with gaps."""

import jax

import mjxctrl
from mjxctrl import locomotion, mjcf
from mjxctrl.variations import Uniform

POGO = """
<mujoco>
  <worldbody>
    <body name="torso" pos="0 0 0.3">
      <geom type="box" size="0.1 0.1 0.03"/>
      <body name="leg">
        <joint name="swing" axis="0 1 0" range="-40 40" damping="0.5"/>
        <joint name="spring" type="slide" range="-0.1 0.1" stiffness="300" damping="5"/>
        <geom type="capsule" fromto="0 0 -0.1 0 0 -0.27" size="0.03"/>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor joint="swing" gear="3" ctrlrange="-1 1"/>
    <motor joint="spring" gear="60" ctrlrange="-1 1"/>
  </actuator>
</mujoco>
"""

walker = locomotion.Walker(mjcf.from_string(POGO), torso="torso", feet=["leg"])
arena = locomotion.GapsCorridor(gap_length=Uniform(0.2, 0.6), scale=0.25)
task = locomotion.RunThroughCorridor(walker, arena, target_speed=1.0, start_position=(0.2, 0, 0))
env = mjxctrl.Env(task, control_timestep=0.025, time_limit=10, backend="mujoco")

keys = jax.random.split(jax.random.key(0), 8)
_, timesteps = jax.jit(jax.vmap(lambda key: mjxctrl.rollout(env, key, steps=100)))(keys)
print("Observations:", *env.observation_spec())
print("Falls under random actions:", timesteps.last().sum())
