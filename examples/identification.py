"""Finds the hopper's masses and friction from a trajectory that C MuJoCo recorded."""

import jax
import jax.numpy as jnp
import numpy as np
import scipy.optimize

import mjxctrl

KEY, STEPS = jax.random.key(0), 256
NAMES = ["torso", "pelvis", "thigh", "calf", "foot", "friction"]
TRUTH = jnp.array([1.3, 0.8, 1.15, 0.7, 1.4, 0.6])  # As multiples of the model's own.


def scaled(physics, factors):
    physics = physics.named.model.body_mass.at[NAMES[:5]].multiply(factors[:5])
    return physics.named.model.geom_friction.at[:, 0].multiply(factors[5]).set_const()


def record():
    """The positions, velocities and controls of the true hopper, as it falls and thrashes."""
    env = mjxctrl.load("hopper/hop", backend="mujoco")

    def step(state, action):
        state, _ = env.step(state, action)
        return state, (state.physics.data.qpos, state.physics.data.qvel)

    state, _ = env.reset(KEY)
    state = state.replace(physics=scaled(state.physics, TRUTH))
    actions = jax.random.uniform(KEY, (STEPS + 1, 4), float, -1, 1)
    return *jax.lax.scan(step, state, actions)[1], actions


def identify(qpos, qvel, actions):
    """Least squares on the errors of one-step predictions, which do not pile up as a rollout's."""
    env = mjxctrl.load("hopper/hop")
    state, _ = env.reset(KEY)

    def errors(factors):
        physics = scaled(state.physics, factors)

        def predict(qpos, qvel, action):
            moved = physics.replace(data=physics.data.replace(qpos=qpos, qvel=qvel))
            return env.step(state.replace(physics=moved), action)[0].physics.data.qvel

        return (jax.vmap(predict)(qpos[:-1], qvel[:-1], actions[1:]) - qvel[1:]).ravel()

    both = jax.jit(jax.jacfwd(lambda x: (errors(x),) * 2, has_aux=True))
    return scipy.optimize.least_squares(
        lambda x: np.array(both(x)[1], float),
        np.ones(6),
        lambda x: np.array(both(x)[0], float),
        bounds=(0.1, 10),
    ).x


if __name__ == "__main__":
    factors = identify(*record())
    for name, found, true in zip(NAMES, factors, TRUTH, strict=True):
        print(f"{name:9}{found:.4f} times the model's, and {true:.4f} in truth")
