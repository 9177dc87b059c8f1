"""Puts entities where they touch nothing, and lets them come to rest."""

import functools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from mjxctrl import rotations
from mjxctrl.composer.entity import Entity, all_joints
from mjxctrl.composer.initializers.sampling import resample
from mjxctrl.errors import UsageError
from mjxctrl.physics.physics import Physics
from mjxctrl.timestep import Status
from mjxctrl.variations.base import Parameter, evaluate


def place_props(
    physics: Physics,
    key: jax.Array,
    props: Sequence[Entity],
    position: Parameter,
    quaternion: Parameter = rotations.IDENTITY,
    *,
    tries: int = 100,
) -> Physics:
    """Draws each prop's pose in turn, until it touches nothing but those still to be placed.

    Flags `SAMPLING_EXHAUSTED` if a prop needs more than `tries`.

    Args:
      physics: Where to place them.
      key: Decides the draws.
      props: Attached entities, free or fixed.
      position: A variation or a constant. A `Sequence` gives each prop its own.
      quaternion: Likewise.
      tries: For each prop.
    """

    def draw(
        i: int, pose: tuple[jax.Array, jax.Array], physics: Physics, key: jax.Array
    ) -> Physics:
        drawn = (
            evaluate(variation, own_key, now, index=i)
            for variation, own_key, now in zip(
                (position, quaternion), jax.random.split(key), pose, strict=True
            )
        )
        return props[i].set_pose(physics, *drawn)

    def is_clear(i: int, physics: Physics) -> jax.Array:
        others = sorted(set(physics.ids("geom")).difference(*geoms[i:]))
        return ~physics.touching(geoms[i], others)

    geoms = [physics.ids("geom", prop.geoms) for prop in props]
    for i, prop in enumerate(props):
        physics = resample(
            physics,
            jax.random.fold_in(key, i),
            functools.partial(draw, i, prop.get_pose(physics)),
            functools.partial(is_clear, i),
            tries,
        )
    return physics


def settle(
    physics: Physics,
    props: Sequence[Entity],
    *,
    max_time: float = 2.0,
    max_velocity: float = 1e-3,
    max_acceleration: float = 1e-2,
) -> Physics:
    """Simulates the props alone until they rest, or flags `NOT_SETTLED` after `max_time` seconds.

    The clock and all other joints stay as they are. The bounds are on each of `qvel` and `qacc`.
    """
    if not 0 < max_time < math.inf:
        raise UsageError(f"max_time must be a positive number of seconds; got {max_time}.")
    model, start = physics.mj_model, physics.data
    joints = physics.ids("joint", [y for x in props for y in all_joints(x)])
    moving_dofs = np.isin(model.dof_jntid, joints)
    owners = np.searchsorted(model.jnt_qposadr, np.arange(model.nq), "right") - 1
    most_steps = math.ceil(max_time / model.opt.timestep)

    def unfinished(carry: tuple[Physics, jax.Array, jax.Array]) -> jax.Array:
        _, at_rest, steps = carry
        return ~at_rest & (steps < most_steps)

    def step(carry: tuple[Physics, jax.Array, jax.Array]) -> tuple[Physics, jax.Array, jax.Array]:
        physics, _, steps = carry
        physics = physics.step()
        qpos = jnp.where(np.isin(owners, joints), physics.data.qpos, start.qpos)
        qvel = jnp.where(moving_dofs, physics.data.qvel, start.qvel)
        is_still = (jnp.abs(qvel) < max_velocity) & (jnp.abs(physics.data.qacc) < max_acceleration)
        data = physics.data.replace(qpos=qpos, qvel=qvel, act=start.act, time=start.time)
        return physics.replace(data=data), is_still[moving_dofs].all(), steps + 1

    begin = physics, jnp.array(not joints), jnp.int32(0)
    physics, at_rest, _ = jax.lax.while_loop(unfinished, step, begin)
    return physics.flag(Status.NOT_SETTLED, ~at_rest)
