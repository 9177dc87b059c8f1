"""dm_control as the source of truth, and our error against it."""

import functools
from typing import NamedTuple

import jax
import numpy as np
from dm_control import suite

import mjxctrl
from mjxctrl.composer.environment import compiled_task
from tests.parity import staging
from tests.support import batched, flatten, moved_to, relative_error, stack, take


def load(name, seed=0):
    return suite.load(*name.split("/"), task_kwargs={"random": seed})


def random_action(env, rng):
    spec = env.action_spec()
    action = rng.uniform(np.maximum(spec.minimum, -1), np.minimum(spec.maximum, 1))
    return action.astype(np.float32)  # The same number in either precision.


def outcome(timestep):
    """dm_control's observation and reward as one vector."""
    return np.hstack([*map(np.ravel, timestep.observation.values()), timestep.reward or 0])


def outcomes(timesteps):
    """The same for a batch of ours."""
    return np.column_stack([flatten(timesteps.observation), timesteps.reward])


class Transitions(NamedTuple):
    states: mjxctrl.State  # On the mujoco backend, in float64.
    actions: np.ndarray
    outcomes: np.ndarray
    touching: list[set[str]]  # For each state, such as {"floor foot"}.
    moments: list[str]


@functools.lru_cache(2)
def transitions(name, *, converged, count=128):
    """Steps from the middle of dm_control's own episodes.

    With `converged`, C's search for convex contacts runs to the end, and does not stop at 1e-6.
    """
    theirs, ours, rng = load(name), mjxctrl.load(name, backend="mujoco"), np.random.default_rng(0)
    if converged:
        theirs.physics.model.opt.ccd_tolerance = 1e-14
        theirs.physics.model.opt.ccd_iterations = 2000
    samples, touched, moments = [], [], []
    for i in range(count):
        if i % 16 == 0:
            theirs.reset()
        if i % 4 == 0:
            moment = staging.stage(name, i // 16, theirs.physics, rng)
        for _ in range(rng.integers(1, 30) if moment == staging.AS_DRAWN else rng.integers(0, 2)):
            theirs.step(random_action(theirs, rng))
        with jax.enable_x64():
            state, _ = ours.from_mujoco(theirs.physics.model.ptr, theirs.physics.data.ptr)
        action, contacts = random_action(theirs, rng), touching(theirs.physics)
        samples.append((jax.device_get(state), action, outcome(theirs.step(action))))
        touched.append(contacts)
        moments.append(moment)
    return Transitions(*stack(samples), touched, moments)


def touching(physics):
    return {
        " ".join(physics.model.id2name(i, "geom") for i in pair)
        for pair in physics.data.contact.geom
    }


def step_errors(name, backend, converged=False):
    """Our error in each of the `transitions`, at JAX's current precision."""
    states, actions, expected, *_ = transitions(name, converged=converged)
    env = batched(name, backend).env
    if backend != "mujoco":
        states = moved_to(env, states)
    if jax.config.jax_enable_x64:
        # The physics is compiled by itself, once for all the tasks of a model.
        physics = states.physics.replace(
            data=states.physics.data.replace(ctrl=actions.astype(float))
        )
        _, timesteps = jax.jit(jax.vmap(env._evaluate))(
            _advance(physics, compiled_task(env).substeps), states.steps + 1, states._seed
        )
        return relative_error(outcomes(timesteps), expected)
    chunks = np.arange(len(actions)).reshape(-1, batched(name, backend).count)
    results = [batched(name, backend).step(take(states, i), actions[i])[1] for i in chunks]
    return relative_error(np.vstack([outcomes(x) for x in results]), expected)


@functools.partial(jax.jit, static_argnums=1)
def _advance(physics, substeps):
    return physics.step(substeps)
