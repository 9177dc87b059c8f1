"""How far a walker is from its reference, and the rewards for staying near it.

The rewards are those of CoMic (Hasenclever et al. 2020).
"""

from collections.abc import Callable, Mapping

import jax
import jax.numpy as jnp

from mjxctrl import rotations

Features = Callable[[str], jax.Array]

_POSE_TERMS = {  # A weight, and how fast the term falls with the squared difference.
    "appendages": (0.15, 40),
    "body_quaternions": (0.65, 2),
    "center_of_mass": (0.1, 10),
    "joints_velocity": (1.0, 0.1),
}
REWARDS = {
    "comic": dict.fromkeys([*_POSE_TERMS, "termination"], 0.5),
    "multi_term_pose_reward": dict.fromkeys(_POSE_TERMS, 1.0),
    "termination_reward": {"termination": 1.0},
}
"""Each is a weighted sum of terms."""


def pose_error(walker: Features, reference: Features, body_multiplier: float) -> jax.Array:
    bodies, joints = (jnp.abs(walker(x) - reference(x)) for x in ("body_positions", "joints"))
    return (body_multiplier * bodies.mean() + joints.mean()) / 2


def pose_term(name: str, walker: Features, reference: Features) -> jax.Array:
    own, wanted = walker(name), reference(name)
    if name == "body_quaternions":
        turns = rotations.between(own.reshape(-1, 4), wanted.reshape(-1, 4))
        difference = rotations.to_vector(turns) / 2
    else:
        difference = own - wanted
    weight, sharpness = _POSE_TERMS[name]
    return weight * jnp.exp(-sharpness * jnp.square(difference).sum())


def terms(
    weights: Mapping[str, float], walker: Features, reference: Features, relative_error: jax.Array
) -> dict[str, jax.Array]:
    """`relative_error` is the pose error as a share of that which ends an episode."""
    return {
        x: weight * (1 - relative_error if x == "termination" else pose_term(x, walker, reference))
        for x, weight in weights.items()
    }
