"""dm_control's composed environments as oracles. Their models are laid out anew in each episode."""

import copy
import functools
import itertools

import jax
import mujoco
import numpy as np

from mjxctrl.composer.environment import compiled_task
from mjxctrl.composer.state import EPISODE, stream
from tests.parity import bounds
from tests.support import batched, moved_to, relative_error, take

PHYSICAL = {
    "body": "pos quat ipos mass inertia invweight0 gravcomp",
    "joint": "type pos axis limited range stiffness solref solimp margin qposadr",
    "geom": "type size pos quat contype conaffinity condim priority friction solref solimp "
    "margin gap",
    "site": "type size pos",
    "actuator": "dyntype gaintype dynprm gainprm biasprm gear ctrlrange ctrllimited forcerange "
    "forcelimited trnid",
    "tendon": "limited range stiffness damping",
}
PREFIXES = {"joint": "jnt"}
WHOLE = "qpos0 qpos_spring dof_armature dof_damping dof_frictionloss dof_invweight0 nexclude"


def named(model, kind):
    """The ids of a kind of element, by name."""
    count = getattr(model, {"joint": "njnt", "actuator": "nu"}.get(kind, f"n{kind}"))
    return {getattr(model, kind)(i).name: i for i in range(count)}


def assert_same_physics(ours, theirs, under):
    """Our elements whose names start with `under` are theirs, in their order."""
    for kind, fields in PHYSICAL.items():
        own, other = named(ours, kind), named(theirs, kind)
        names = [x for x in own if x.startswith(under) and "unnamed" not in x]
        if kind != "site":
            assert names == [x for x in other if x.startswith(under) and "unnamed" not in x]
        for field in (f"{PREFIXES.get(kind, kind)}_{x}" for x in fields.split()):
            actual = getattr(ours, field)[[own[x] for x in names]]
            expected = getattr(theirs, field)[[other[x] for x in names]]
            if field == "site_size":  # Only those that the shape uses.
                kinds = ours.site_type[[own[x] for x in names]]
                used = np.arange(3) < np.array([0, 0, 1, 2, 3, 2, 3])[kinds][:, None]
                actual, expected = actual[used], expected[used]
            np.testing.assert_allclose(actual, expected, 1e-10, 1e-12, err_msg=field)
    assert ours.narena < 2**28, "Each MjData reserves so many bytes."
    for field in WHOLE.split():
        np.testing.assert_allclose(getattr(ours, field), getattr(theirs, field), 1e-10, 0, field)
    for field in (x for x in dir(ours.opt) if not x.startswith("_")):
        np.testing.assert_array_equal(getattr(ours.opt, field), getattr(theirs.opt, field), field)


def assert_same_specs(ours, theirs):
    assert ours.control_timestep == theirs.control_timestep()
    assert ours.time_limit == theirs._time_limit
    assert ours.action_spec() == theirs.action_spec()
    own, other = (list(x.observation_spec().items()) for x in (ours, theirs))
    assert own == other, [x for x in itertools.zip_longest(own, other) if x[0] != x[1]]


def without_cameras(theirs):
    for name, observable in theirs.task.observables.items():
        if "camera" in name:
            observable.enabled = False
    return theirs


def adopt(ours, physics):
    """Our state at this moment of dm_control's physics, with its layout put into our slots."""
    source, model = physics.model.ptr, copy.copy(compiled_task(ours).backend.mj_model)
    moved = {"geom": ("pos", "size", "rbound"), "site": ("pos",)}
    for kind, fields in moved.items():
        own = named(model, kind)
        for name, i in named(source, kind).items():
            for field in (f"{kind}_{x}" for x in fields if "/" not in name):
                getattr(model, field)[own[name]] = getattr(source, field)[i]
    model.hfield_data = source.hfield_data
    data = mujoco.MjData(model)
    for field in ("time", "qpos", "qvel", "act", "ctrl", "qacc_warmstart"):
        setattr(data, field, getattr(physics.data.ptr, field))
    return jax.device_get(ours.from_mujoco(model, data)[0])


def outcome(timestep):
    """An observation, reward, discount and step type as one vector."""
    rest = timestep.reward, timestep.discount, timestep.step_type
    return np.hstack([*map(np.ravel, timestep.observation.values()), *rest]).astype(float)


def errors(timesteps, expected):
    """For a batch of our timesteps, against their `outcome`s."""
    rows = (jax.tree.map(lambda x, i=i: x[i], timesteps) for i in range(len(expected)))
    return relative_error([outcome(x) for x in rows], expected)


def step_on(batch, states, actions):
    """One step of each, at JAX's current precision, from states of the mujoco backend."""
    states, count = moved_to(batch.env, states), len(actions)
    if jax.config.jax_enable_x64:
        after, timesteps = _step_within_episodes(batch.env, states, actions)
    else:
        rows = np.resize(np.arange(count), batch.count)
        after, timesteps = batch.step(take(states, rows), actions[rows])
    assert not after.status.any()
    return take((after, timesteps), slice(count))


@functools.partial(jax.jit, static_argnums=0)
def _step_within_episodes(env, states, actions):
    """Leaves out drawing a new episode, which the float32 tests compile."""

    def step(state, action):
        physics = env._advance(state.physics, action, state, stream(state._seed, EPISODE))
        return env._evaluate(physics, state.steps + 1, state._seed)

    return jax.vmap(step)(states, actions)


def check_step(name, backend, states, actions, expected, moments, bounded=slice(None)):
    """Holds one step of the `bounded` states to its bounds. Gives all `errors` and timesteps."""
    _, timesteps = step_on(batched(name, backend), states, actions)
    measured = errors(timesteps, expected)
    bounds.check(name, backend, measured[bounded], np.array(moments)[bounded].tolist())
    np.testing.assert_array_equal(timesteps.step_type, expected[:, -1])
    return measured, timesteps
