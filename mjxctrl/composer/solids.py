"""Masses and inertias of bodies from their geoms, as MuJoCo's compiler infers them."""

from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxctrl import rotations
from mjxctrl.errors import UsageError
from mjxctrl.physics.model.shapes import BOX, CAPSULE, CYLINDER, ELLIPSOID, SPHERE
from mjxctrl.physics.physics import Physics, model_field

SHAPES = ("geom_size", "geom_pos", "geom_quat")
_FROM_GEOMS = mujoco.mjtInertiaFromGeom


class _Moments(NamedTuple):
    """About a body's origin, so that those of its parts add up."""

    mass: jax.Array
    first: jax.Array
    tensor: jax.Array


class Solids:
    """The bodies of a compiled spec whose inertia depends on geoms that will change.

    Args:
      spec: Says where each mass came from, which the model does not.
      model: The spec, compiled.
      changing: For each of `SHAPES`, which geoms.

    Attributes:
      shifting: The bodies whose inertial frames may move.
    """

    def __init__(
        self, spec: mujoco.MjSpec, model: mujoco.MjModel, changing: Mapping[str, np.ndarray]
    ):
        geoms = sorted((x for x in spec.geoms if x.id >= 0), key=lambda x: x.id)
        self._given_mass, self._density = np.array([(x.mass, x.density) for x in geoms]).T
        counts = np.array([_has_mass(x) for x in geoms])
        is_solid = np.isin(model.geom_type, [SPHERE, CAPSULE, ELLIPSOID, CYLINDER, BOX])
        is_shell = [x.typeinertia == mujoco.mjtGeomInertia.mjINERTIA_SHELL for x in geoms]
        moved = changing["geom_pos"] | changing["geom_quat"]
        changed = counts & (moved | (changing["geom_size"] & is_solid))
        for geom in np.flatnonzero(changed & (~is_solid | is_shell)):
            raise UsageError(
                f"The inertia of geom {geoms[geom].name or int(geom)!r}, a mesh or a shell, cannot "
                f"follow a change. Leave it out of vary, or give its body an explicit inertial."
            )
        self._bodies = np.unique(model.geom_bodyid[changed])
        owned = counts & (model.geom_bodyid == self._bodies[:, None])  # (bodies, geoms)
        self._parts = owned & is_solid & ~np.array(is_shell)
        self._has_more, self._is_compound = (owned != self._parts).any(1), owned.sum(1) > 1
        self.shifting = np.zeros(model.nbody, bool)
        self.shifting[self._bodies] = self._is_compound | (owned & moved).any(1)

        bodies = {x.id: x.compiler for x in spec.bodies}
        bounds = [(bodies[i].boundmass, bodies[i].boundinertia) for i in self._bodies]
        self._least_mass, self._least_inertia = np.reshape(bounds, (-1, 2)).T
        self._total, self._model = spec.compiler.settotalmass, model
        if self._total > 0 and len(self._bodies):
            unscaled = spec.copy()
            unscaled.compiler.settotalmass = -1
            self._model = unscaled.compile()
        mass, inertia = self._model.body_mass, self._model.body_inertia.min(1)
        is_bounded = mass[self._bodies] <= self._least_mass
        is_bounded |= inertia[self._bodies] <= self._least_inertia
        for body in self._bodies[is_bounded & self._has_more]:
            raise UsageError(
                f"boundmass or boundinertia hides what the meshes of body "
                f"{model.body(body).name or int(body)!r} weigh. Give it an explicit inertial."
            )

    def weigh(self, physics: Physics) -> Physics:
        """The physics with the bodies that its geoms now make."""
        if not len(self._bodies):
            return physics
        size, pos, quat = (model_field(physics, x).values for x in SHAPES)
        geom_mass, geom_inertia = self._weigh_geoms(size)
        lone = self._parts.argmax(1)
        mass, inertia, ipos, iquat = geom_mass[lone], geom_inertia[lone], pos[lone], quat[lone]
        if (compound := np.flatnonzero(self._is_compound)).size:
            parts = _total(self._parts, _moments(geom_mass, geom_inertia, pos, quat))
            whole = jax.tree.map(lambda x, y: (x + y)[compound], parts, self._other_parts())
            mass, inertia, ipos, iquat = (
                x.at[compound].set(y)
                for x, y in zip((mass, inertia, ipos, iquat), _principal(whole), strict=True)
            )

        def every(field: str, values: jax.Array) -> jax.Array:
            return _constant(getattr(self._model, field)).at[self._bodies].set(values)

        mass = every("body_mass", jnp.maximum(mass, _constant(self._least_mass)))
        inertia = every(
            "body_inertia", jnp.maximum(inertia, _constant(self._least_inertia)[:, None])
        )
        scale = self._total / mass.sum() if self._total > 0 else 1
        fields = {"body_mass": mass * scale, "body_inertia": inertia * scale}
        if self.shifting.any():
            fields |= {
                "body_ipos": every("body_ipos", ipos),
                "body_iquat": every("body_iquat", iquat),
            }
        for name, values in fields.items():
            physics = model_field(physics, name).write(values)
        return physics

    def _weigh_geoms(self, size: jax.Array) -> tuple[jax.Array, jax.Array]:
        volume, gyration = _volume_and_gyration(self._model.geom_type, size)
        is_given = ~np.isnan(self._given_mass)
        mass = jnp.where(is_given, _constant(self._given_mass), _constant(self._density) * volume)
        return mass, mass[:, None] * gyration

    def _other_parts(self) -> _Moments:
        """Of meshes and shells: what the compiled bodies have beyond their solid primitives."""
        m, names = self._model, ("body_mass", "body_inertia", "body_ipos", "body_iquat")
        whole = _moments(*(_constant(getattr(m, name)[self._bodies]) for name in names))
        size, pos, quat = (_constant(getattr(m, name)) for name in SHAPES)
        parts = _total(self._parts, _moments(*self._weigh_geoms(size), pos, quat))
        return _total(np.diag(self._has_more), jax.tree.map(jnp.subtract, whole, parts))


def _has_mass(geom: mujoco.MjsGeom) -> bool:
    body, compiler = geom.parent, geom.parent.compiler
    has_inertial = body.explicitinertial or not np.isnan(body.ipos[0])
    is_inferred = compiler.inertiafromgeom == _FROM_GEOMS.mjINERTIAFROMGEOM_TRUE or (
        compiler.inertiafromgeom == _FROM_GEOMS.mjINERTIAFROMGEOM_AUTO and not has_inertial
    )
    low, high = compiler.inertiagrouprange
    weighs = (geom.density if np.isnan(geom.mass) else geom.mass) > 0
    is_plane = geom.type == mujoco.mjtGeom.mjGEOM_PLANE
    return bool(body.id and is_inferred and low <= geom.group <= high and weighs and not is_plane)


def _volume_and_gyration(kind: np.ndarray, size: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The volume, and the principal moments for a unit of mass, of each primitive."""
    radius, half = size[:, 0], size[:, 1]
    ball, rod = 4 / 3 * np.pi * radius**3, 2 * np.pi * radius**2 * half
    # The mean squared coordinates.
    of_ball = jnp.stack([radius**2 / 5] * 3, 1)
    of_rod = jnp.stack([radius**2 / 4, radius**2 / 4, half**2 / 3], 1)
    of_caps = of_ball.at[:, 2].add(half**2 + 3 / 4 * half * radius)
    of_capsule = (rod[:, None] * of_rod + ball[:, None] * of_caps) / (rod + ball)[:, None]
    by_kind = {
        SPHERE: (ball, of_ball),
        CYLINDER: (rod, of_rod),
        CAPSULE: (rod + ball, of_capsule),
        ELLIPSOID: (4 / 3 * np.pi * size.prod(1), size**2 / 5),
        BOX: (8 * size.prod(1), size**2 / 3),
    }
    volumes, spreads = zip(*by_kind.values(), strict=True)
    spread = jnp.select([kind[:, None] == x for x in by_kind], spreads)
    gyration = jnp.roll(spread, 1, 1) + jnp.roll(spread, 2, 1)
    return jnp.select([kind == x for x in by_kind], volumes), gyration


def _moments(mass: jax.Array, inertia: jax.Array, pos: jax.Array, quat: jax.Array) -> _Moments:
    axes = rotations.to_matrix(quat)
    own = jnp.einsum("nik,nk,njk->nij", axes, inertia, axes)
    return _Moments(mass, mass[:, None] * pos, own + _point_inertia(mass, pos))


def _total(members: np.ndarray, moments: _Moments) -> _Moments:
    return jax.tree.map(lambda x: jnp.tensordot(members.astype(x.dtype), x, 1), moments)


def _principal(moments: _Moments) -> tuple[jax.Array, ...]:
    """The mass, and the principal moments about the centre, the centre and the axes."""
    centre = moments.first / moments.mass[:, None]
    inertia, axes = jnp.linalg.eigh(moments.tensor - _point_inertia(moments.mass, centre))
    axes = axes.at[..., 2].set(jnp.cross(axes[..., 0], axes[..., 1]))
    return moments.mass, inertia, centre, rotations.from_matrix(axes)


def _point_inertia(mass: jax.Array, pos: jax.Array) -> jax.Array:
    spread = (pos * pos).sum(1)[:, None, None] * jnp.eye(3) - pos[:, :, None] * pos[:, None]
    return mass[:, None, None] * spread


def _constant(values: np.ndarray) -> jax.Array:
    """A copy, since JAX remembers how it converted an array even after x64 is switched."""
    return jnp.asarray(values.copy())
