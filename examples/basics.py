# %% [markdown]
# # The suite and its physics
#
# The Control Suite has 51 tasks, each with an id such as "cheetah/run". The 28 of its paper have
# the tag "benchmarking". An environment's specs give the shapes of its actions and observations.

# %%
import imageio
import jax
import matplotlib.pyplot as plt
import numpy as np

import mjxctrl

print(*mjxctrl.names("benchmarking"))
env = mjxctrl.load("hopper/hop", backend="mujoco", time_limit=2)
print(env.action_spec())
print({name: spec.shape for name, spec in env.observation_spec().items()})

# %% [markdown]
# The environment holds no state. `reset` makes one from a random key, and `step` gives the next,
# with a time step that has the observation and the reward.

# %%
state, timestep = env.reset(jax.random.key(0))
state, timestep = env.step(state, np.zeros(4))
print(timestep.reward, timestep.observation["touch"])

# %% [markdown]
# ## The physics, by name
#
# `state.physics.data` has MuJoCo's arrays. Through `named`, you can index their rows and columns by
# name, in the model as well as in the data.

# %%
physics = state.physics
print(physics.named.data.xpos)
print("Height:", physics.named.data.xpos["torso", "z"])
print("Masses:", physics.named.model.body_mass[["thigh", "calf"]])

# %% [markdown]
# A write returns a new physics, and `forward` brings what depends on it up to date. Here the hopper
# is lifted by a metre, and then falls for 0.2 s, on the earth and on the moon.

# %%
lifted = physics.named.data.qpos.at["rootz"].add(1.0).forward()
on_the_moon = lifted.named.model.opt.gravity.at["z"].set(-1.62)
for start in (lifted, on_the_moon):
    print("Falls at", start.step(40).named.data.qvel["rootz"], "m/s")

# %% [markdown]
# ## Rendering
#
# `render` draws a state in colour, as depths, or as the id of the object at each pixel.

# %%
_, axes = plt.subplots(1, 3, figsize=(9, 2.5), layout="constrained")
axes[0].imshow(env.render(state))
axes[1].imshow(np.minimum(env.render(state, depth=True), 5))
axes[2].imshow(env.render(state, segmentation=True)[..., 0], cmap="tab10")
for panel, title in zip(axes, ("Colour", "Depth", "Segmentation"), strict=True):
    panel.set(title=title, xticks=[], yticks=[])
plt.savefig("basics.png")

# %% [markdown]
# A video is one image for each step of an episode, here with random actions.

# %%
frames, rng = [], np.random.default_rng(0)
while not timestep.last():
    state, timestep = env.step(state, rng.uniform(-1, 1, 4))
    frames.append(env.render(state))
imageio.mimwrite("basics.mp4", frames, fps=1 / env.control_timestep)

# %% [markdown]
# ## Many environments at once
#
# `rollout` runs a whole episode, with random actions unless you give it a policy. It is a pure
# function of its key, so `jax.vmap` runs a batch of them. For large batches, load the task with
# `backend="auto"`, which takes longer to compile and is then several times as fast.

# %%
keys = jax.random.split(jax.random.key(0), 64)
_, timesteps = jax.jit(jax.vmap(lambda key: mjxctrl.rollout(env, key)))(keys)
print("Rewards of shape", timesteps.reward.shape, "and mean", timesteps.reward.mean())
