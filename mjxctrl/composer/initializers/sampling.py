"""Pieces from which tasks draw their starts."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxctrl import rotations
from mjxctrl.errors import check_count
from mjxctrl.physics.model.index import Elements
from mjxctrl.physics.physics import Memory, Physics, carrying, memory_of, overrides_of, with_memory
from mjxctrl.timestep import Status

_JOINT = mujoco.mjtJoint

Draw = Callable[[Physics, jax.Array], Physics]


def random_joints(physics: Physics, key: jax.Array, joints: Elements | None = None) -> Physics:
    """Draws limited joints within their range, and turns the unlimited ones that can turn.

    Unlimited slides and the positions of free bodies stay as they are. `joints` is a joint, its
    name, or a list of those; the default is all.
    """
    model, scalar_key, quat_key = physics.mj_model, *jax.random.split(key)
    chosen = physics.ids("joint", joints)
    limited, is_hinge = model.jnt_limited.astype(bool), model.jnt_type == int(_JOINT.mjJNT_HINGE)
    drawn = is_hinge | (limited & (model.jnt_type == int(_JOINT.mjJNT_SLIDE)))
    drawn &= np.isin(range(model.njnt), chosen)
    ranges = physics.named.model.jnt_range[:]
    low, high = jnp.where(limited[:, None], ranges, np.array([-np.pi, np.pi]))[drawn].T
    values = jax.random.uniform(scalar_key, low.shape, minval=low, maxval=high)
    physics = physics.named.data.qpos.at[model.jnt_qposadr[drawn]].set(values)

    for joint in chosen:
        start = model.jnt_qposadr[joint]
        if model.jnt_type[joint] == int(_JOINT.mjJNT_FREE):
            # As in dm_control, whose start distributions depend on it: not uniform over rotations.
            quat = jax.random.uniform(jax.random.fold_in(quat_key, joint), (4,))
            physics = physics.named.data.qpos.at[start + 3 : start + 7].set(rotations.unit(quat))
        elif model.jnt_type[joint] == int(_JOINT.mjJNT_BALL):
            limit = ranges[joint, 1] if limited[joint] else None
            quat = _ball_rotation(jax.random.fold_in(quat_key, joint), limit)
            physics = physics.named.data.qpos.at[start : start + 4].set(quat)
    return physics


def random_direction(key: jax.Array, dimensions: int) -> jax.Array:
    """A uniformly distributed unit vector; in four dimensions, a uniform rotation."""
    return rotations.unit(jax.random.normal(key, (dimensions,)))


def random_heading(key: jax.Array) -> jax.Array:
    """The quaternion of a uniform turn about the vertical."""
    half_angle = jax.random.uniform(key, maxval=np.pi)
    return jnp.array([jnp.cos(half_angle), 0, 0, jnp.sin(half_angle)])


def uniform(key: jax.Array, *ranges: tuple[float, float]) -> jax.Array:
    """One number from each (low, high)."""
    low, high = np.transpose(ranges)
    return jax.random.uniform(key, low.shape, minval=low, maxval=high)


def contact_free(physics: Physics) -> jax.Array:
    return physics.count_contacts(at_most=1) == 0


def resample(
    physics: Physics,
    key: jax.Array,
    draw: Draw,
    accept: Callable[[Physics], jax.Array] = contact_free,
    tries: int = 1000,
) -> Physics:
    """Applies `draw` until `accept` holds, or flags `SAMPLING_EXHAUSTED` after `tries`.

    `draw(physics, key)` is given the last attempt. One that raises a flag is rejected with it.
    """
    check_count("tries", tries, 1, 10**9)
    status = physics.status

    def unfinished(carry: tuple[Physics, jax.Array, jax.Array]) -> jax.Array:
        _, accepted, tried = carry
        return ~accepted & (tried < tries)

    def attempt(
        carry: tuple[Physics, jax.Array, jax.Array],
    ) -> tuple[Physics, jax.Array, jax.Array]:
        physics, _, tried = carry
        physics = draw(physics.replace(status=jnp.int32(0)), jax.random.fold_in(key, tried))
        return physics, accept(physics) & (physics.status == 0), tried + 1

    drawn = jax.eval_shape(draw, physics, key)
    physics = carrying(physics, overrides_of(drawn))
    physics = with_memory(physics, _with_room(memory_of(physics), memory_of(drawn)))
    start = physics, jnp.array(False), jnp.int32(0)
    physics, accepted, _ = jax.lax.while_loop(unfinished, attempt, start)
    physics = physics.replace(status=physics.status | status)
    return physics.flag(Status.SAMPLING_EXHAUSTED, ~accepted)


def lift_clear(physics: Physics, free_joint: Elements) -> Physics:
    """Raises a free body from z = 0 a centimetre at a time, until nothing touches."""
    (joint,) = physics.ids("joint", free_joint)
    height = int(physics.mj_model.jnt_qposadr[joint]) + 2

    def lift(physics: Physics, _: jax.Array) -> Physics:
        # Upright, the quadruped's toes just graze the floor at 52 cm. dm_control's rounding finds
        # that clear, and the extra micrometre makes float32 agree.
        centimetres = jnp.round(100 * physics.data.qpos[height]) + 1
        return physics.named.data.qpos.at[height].set(centimetres / 100 + 1e-6)

    return resample(physics.named.data.qpos.at[height].set(-0.01), jax.random.key(0), lift)


def _with_room(memory: Memory, shapes: Memory) -> Memory:
    """The memory, with zeros for what only `shapes` has."""
    blank = jax.tree.map(jnp.zeros_like, shapes)
    return {owner: values | memory.get(owner, {}) for owner, values in blank.items()}


def _ball_rotation(key: jax.Array, limit: jax.Array | None) -> jax.Array:
    if limit is None:
        return random_direction(key, 4)
    axis_key, angle_key = jax.random.split(key)
    half_angle = jax.random.uniform(angle_key, (1,), maxval=limit / 2)
    return jnp.append(jnp.cos(half_angle), jnp.sin(half_angle) * random_direction(axis_key, 3))
