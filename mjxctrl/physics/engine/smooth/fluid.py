"""Drag and lift in a fluid, on each body's box of equal inertia or on its geoms' ellipsoids."""

from collections.abc import Callable

import jax.numpy as jnp
import mujoco
import numpy as np

from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.math.arrays import numpy_for, sparse_product
from mjxctrl.physics.engine.math.sparse_vectors import Vector
from mjxctrl.physics.engine.math.spatial import force_at, halves, linear_at
from mjxctrl.physics.engine.model import Model, may_hold
from mjxctrl.physics.engine.smooth.dynamics import origins
from mjxctrl.physics.engine.types import Motion
from mjxctrl.physics.fields import Array
from mjxctrl.physics.model.shapes import CAPSULE, CYLINDER, SPHERE

_NEXT, _PREVIOUS = [1, 2, 0], [2, 0, 1]

_Model = Callable[[Array, Array], tuple[Array, Array]]
"""The force and the torque at a speed and a spin, all in the shape's own frame."""


def is_present(m: Model) -> bool:
    return bool(m.opt.density or m.opt.viscosity)


def body_forces(m: Model, motion: Motion, velocity: Vector) -> Vector:
    """The spatial force on each body, if it moved at this spatial velocity."""
    poses, lanes, bodies = motion.poses, motion.state.lanes, np.arange(m.nbody)

    def in_frames(bodies: np.ndarray, pos: Array, mat: Array, model: _Model) -> Vector:
        offset = Vector.split(pos) - origins(m, poses, bodies)
        spin = halves(velocity[bodies])[0].stack(len(bodies), lanes)
        speed = linear_at(offset, velocity[bodies]).stack(len(bodies), lanes) - m.opt.wind[:, None]
        force, torque = model(vec.unapply(mat, speed), vec.unapply(mat, spin))
        return force_at(offset, *(Vector.split(vec.apply(mat, x)) for x in (force, torque)))

    has_mass = m.body_mass >= mujoco.mjMINVAL
    boxes = in_frames(bodies, poses.xipos, poses.ximat, lambda v, w: _inertia_box(m, v, w))
    (geoms,) = np.nonzero(may_hold(m.geom_fluid[:, 0] > 0))
    if not len(geoms):
        return boxes * has_mass

    owns = m.geom_bodyid[geoms] == bodies[:, None]
    frames = m.geom_bodyid[geoms], poses.geom_xpos[geoms], poses.geom_xmat[geoms]
    ellipsoids = in_frames(*frames, lambda v, w: _ellipsoid(m, geoms, v, w))
    summed = Vector(sparse_product(owns[..., None], owns, x) for x in ellipsoids)
    has_none = sparse_product(owns[..., None], owns, m.geom_fluid[geoms, 0]) == 0
    return (boxes * has_none + summed) * has_mass


def _inertia_box(m: Model, speed: Array, spin: Array) -> tuple[Array, Array]:
    xp, inertia = numpy_for(m.body_inertia, m.body_mass), m.body_inertia
    excess = xp.maximum(inertia[:, _NEXT] + inertia[:, _PREVIOUS] - inertia, mujoco.mjMINVAL)
    x = xp.sqrt(6 * excess / xp.maximum(m.body_mass, mujoco.mjMINVAL)[:, None])
    y, z = x[:, _NEXT], x[:, _PREVIOUS]  # The other two sides, for each axis.
    viscous, turning = _stokes_drag(m, (x + y + z) / 3)
    return (
        -(viscous + m.opt.density * y * z / 2 * jnp.abs(speed)) * speed,
        -(turning + m.opt.density * x * (y**4 + z**4) / 64 * jnp.abs(spin)) * spin,
    )


def _ellipsoid(m: Model, geoms: np.ndarray, speed: Array, spin: Array) -> tuple[Array, Array]:
    """MuJoCo's manual derives these terms in its chapter on fluid forces."""
    density, parameters, radii = m.opt.density, m.geom_fluid[geoms], _semiaxes(m, geoms)
    share, blunt, slender, angular, kutta, magnus = vec.parts(parameters[:, :6])
    xp, (a, b, c) = numpy_for(radii), vec.parts(radii)
    longest, shortest = xp.maximum(xp.maximum(a, b), c), xp.minimum(xp.minimum(a, b), c)
    middle = a + b + c - longest - shortest

    momentum = density * parameters[:, 6:9] * speed  # Of the fluid that moves along.
    force = vec.cross(momentum, spin)
    torque = vec.cross(momentum, speed) + vec.cross(density * parameters[:, 9:12] * spin, spin)
    force += vec.scale(vec.cross(spin, speed), magnus * density * 4 / 3 * np.pi * a * b * c)

    # In units of the longest radius and of the speed, so that float32 holds the high powers.
    pace = _norm(speed)
    heading, sections = vec.scale(speed, 1 / pace), radii[:, _NEXT] * radii[:, _PREVIOUS]
    normal = vec.scale(sections, 1 / longest**2) ** 2 * heading
    along, slant = jnp.maximum(vec.dot(normal, heading), vec.TINY), _norm(normal)
    area = np.pi * longest**2 * slant / jnp.sqrt(along)
    circulation = vec.scale(vec.cross(normal, speed), kutta * density * area * along / slant**2)
    force += vec.cross(circulation, speed)

    largest = 8 / 15 * np.pi * middle * longest**4
    moments = 8 / 15 * np.pi * radii * xp.maximum(radii[:, _NEXT], radii[:, _PREVIOUS]) ** 4
    moments = vec.scale(moments, angular - slender) + (slender * largest)[:, None]
    viscous, turning = _stokes_drag(m, 2 / 3 * (a + b + c))
    drag = viscous + density * pace * (blunt * area + slender * (np.pi * longest * middle - area))
    force -= vec.scale(speed, drag)
    torque -= vec.scale(spin, turning + density * _norm(moments * spin))
    return vec.scale(force, share), vec.scale(torque, share)


def _stokes_drag(m: Model, diameter: Array) -> tuple[Array, Array]:
    """A sphere's viscous force a unit of speed, and torque a unit of spin."""
    return 3 * np.pi * m.opt.viscosity * diameter, np.pi * m.opt.viscosity * diameter**3


def _semiaxes(m: Model, geoms: np.ndarray) -> Array:
    x, y, z = vec.parts(m.geom_size[geoms])
    xp, kind = numpy_for(x), m.geom_type[geoms, None]
    height = xp.where(kind == CAPSULE, x + y, xp.where(kind == CYLINDER, y, z))
    is_round = np.isin(kind, [SPHERE, CAPSULE, CYLINDER])
    radii = vec.vector([x, xp.where(is_round, x, y), xp.where(kind == SPHERE, x, height)])
    return xp.maximum(radii, 1e-6)  # A plane has no size, and no share.


def _norm(v: Array) -> Array:
    """With a derivative at rest too."""
    return jnp.sqrt(jnp.maximum(vec.dot(v, v), vec.TINY**2))
