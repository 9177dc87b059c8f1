"""What the stages take and give. A field that MuJoCo has too keeps its name, shape and meaning."""

import functools
from collections.abc import Callable
from typing import NamedTuple, ParamSpec, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from mjxctrl.physics.engine.math.linalg import Symmetric
from mjxctrl.physics.engine.math.sparse_vectors import Matrix, Vector
from mjxctrl.physics.engine.math.spatial import SpatialInertia
from mjxctrl.physics.fields import Array, Fields
from mjxctrl.physics.model.pairs import Pairs

Arguments = ParamSpec("Arguments")
Record = TypeVar("Record")


def stage(function: Callable[Arguments, Record]) -> Callable[Arguments, Record]:
    """Marks a stage of the pipeline, whose operations then bear its name in a profile."""

    @functools.wraps(function)
    def named(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Record:
        with jax.named_scope(function.__name__):
            return function(*args, **kwargs)

    return named


class State(NamedTuple):
    """MuJoCo's integration state."""

    time: Array
    qpos: Array
    qvel: Array
    act: Array
    history: Array
    qacc_warmstart: Array
    ctrl: Array
    qfrc_applied: Array
    xfrc_applied: Array
    eq_active: Array
    mocap_pos: Array
    mocap_quat: Array
    userdata: Array
    plugin_state: Array
    plastic: Array

    @property
    def lanes(self) -> int:
        return len(self.time)


class SparsePoses(NamedTuple):
    """The poses that the dynamics read, with the zeros that the model fixes still known."""

    xmat: Matrix
    xipos: Vector
    xanchor: Vector
    xaxis: Vector
    subtree_com: Vector


class GeomPoses(NamedTuple):
    """All that collisions depend on."""

    geom_xpos: Array
    geom_xmat: Array

    @property
    def lanes(self) -> int:
        return self.geom_xpos.shape[-1]


class Poses(NamedTuple):
    xpos: Array
    xquat: Array
    xmat: Array
    xipos: Array
    ximat: Array
    xanchor: Array
    xaxis: Array
    geom_xpos: Array
    geom_xmat: Array
    site_xpos: Array
    site_xmat: Array
    subtree_com: Array
    sparse: SparsePoses

    @property
    def geoms(self) -> GeomPoses:
        return GeomPoses(self.geom_xpos, self.geom_xmat)


class Velocities(NamedTuple):
    cdof: Array
    cvel: Array
    motion_subspace: Vector  # `cdof`: each dof's spatial velocity at unit speed.
    after_dof: Vector  # The spatial velocity that a dof and its ancestors give.
    of_body: Vector  # `cvel`.


class Tendons(NamedTuple):
    ten_length: Array
    ten_J: Array
    ten_velocity: Array


class Motion(NamedTuple):
    """A state, and all that follows from its positions and velocities."""

    state: State
    poses: Poses
    velocities: Velocities
    tendons: Tendons


class Inertia(NamedTuple):
    of_body: SpatialInertia  # `cinert`.
    mass_matrix: Symmetric


class Bias(NamedTuple):
    qfrc_bias: Array  # Less the users' forces on bodies.
    cdof_dot: Array
    subspace_rate: Vector  # `cdof_dot`.
    tendon_acceleration: Array | None = None  # At zero `qacc`, if any tendon has an armature.


class Passive(NamedTuple):
    qfrc_passive: Array
    qfrc_gravcomp: Array


class Transmission(NamedTuple):
    actuator_length: Array
    actuator_velocity: Array
    actuator_moment: Array  # (nu, nv, L)


class Actuation(NamedTuple):
    transmission: Transmission
    actuator_force: Array
    qfrc_actuator: Array
    act_dot: Array


class Contacts(NamedTuple):
    """K slots, filled from the front."""

    found: Array  # (L,). More than K means that some were dropped.
    pair: Array  # (K, L): an index into `Pairs`.
    dist: Array  # (K, L)
    pos: Array  # (K, 3, L)
    frame: Array  # (K, 3, 3, L): the normal and two tangents, as rows.

    @property
    def used(self) -> Array:
        """The most slots that any lane fills."""
        return jnp.minimum(self.found.max(), len(self.dist))

    @property
    def filled(self) -> Array:
        return np.arange(len(self.dist))[:, None] < self.found


class ContactForces(NamedTuple):
    force: Array  # (K, dims, L), in each contact's frame. It acts on the second body.
    first_body: Array  # (K, L), or (1, 1) if it is always the same.
    second_body: Array


class Solution(NamedTuple):
    qacc: Array
    contacts: ContactForces | None
    general_force: Array | None  # Of the rows of `constraints.general`.


class Dynamics(NamedTuple):
    """The results of the forward dynamics."""

    motion: Motion
    inertia: Inertia
    bias: Bias
    actuation: Actuation
    qfrc_smooth: Array
    pairs: Pairs
    contacts: Contacts | None  # None if no two geoms can touch.
    solution: Solution


class Forces(NamedTuple):
    """What outlasts a substep, beside the state."""

    qacc: Array
    actuator_force: Array
    qfrc_actuator: Array
    sensordata: Array
    most_contacts: Array  # (L,): in any substep, whether or not they had a slot.
    extra: Fields
