"""The derivatives of colliders, of model fields and of random models, against C's differences."""

import itertools

import mujoco
import numpy as np
import pytest

from tests.physics import test_colliders as colliders
from tests.physics.differences import (
    RESULTS,
    SEARCH,
    Step,
    converged,
    errors,
    gradient,
    weights,
)
from tests.physics.random_models import random_states, random_xml
from tests.physics.test_random_models import is_refused, without_cs_warnings  # noqa: F401
from tests.support import quick_only

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

FIELDS = (
    "body_mass", "body_inertia", "body_pos", "geom_friction", "geom_size", "dof_damping",
    "dof_armature", "jnt_stiffness", "actuator_gear",
)  # fmt: skip


def check(step, bound, backend="numpy"):
    forward = step.ours(backend)
    error, cause = step.against_c(forward, bound)
    disagreement = errors(step.ours(backend, gradient), weights(forward.shape[1]) @ forward)
    assert np.isfinite(forward).all()
    assert np.all((error < bound) | (cause != ""))
    assert np.mean(error < bound) > 0.8
    assert np.all(disagreement < np.where(cause == SEARCH, 3e-8, 1e-9))


def sliding(model):
    rng = np.random.default_rng(0)
    states = list(itertools.islice(colliders.touching_poses(model, rng), 12))
    for data in states:
        data.qvel = 0.1 * rng.normal(size=6)
    fields = () if model.geom_type[0] == mujoco.mjtGeom.mjGEOM_HFIELD else ("geom_size",)
    return Step(converged(model), states, fields=fields, slots=8)


@pytest.mark.parametrize(
    "pair", quick_only(["-".join(x) for x in colliders.CLOSED_FORM], ["box-box"])
)
def test_contacts_in_closed_form_follow_the_poses_and_the_sizes(pair, float64):
    check(sliding(colliders.scene(*pair.split("-"))), 1e-6)


@pytest.mark.sweep
@pytest.mark.parametrize(
    "pair", ["ellipsoid-capsule", "box-ellipsoid", "cylinder-box", "mesh-mesh", "hfield-sphere"]
)
def test_contacts_from_a_search_do_too(pair, float64):
    """C's normal is exact to the square root of its tolerance, so its differences are coarse."""
    check(sliding(colliders.scene(*pair.split("-"))), 5e-4)


@pytest.mark.sweep
@pytest.mark.parametrize("backend", ["mjx", "kernel"])
def test_noslip_leaves_empty_slots_out_of_a_backward_pass(backend, float64):
    model = colliders.scene("plane", "capsule")
    model.opt.cone, model.opt.noslip_iterations = mujoco.mjtCone.mjCONE_ELLIPTIC, 2
    check(sliding(model), 1e-6, backend)


@pytest.mark.sweep
@pytest.mark.parametrize("pair", ["cylinder-box", "box-pebble"])
def test_contacts_from_portal_refinement_do_too(pair, float64):
    check(sliding(colliders.legacy_scene(*pair.split("-"))), 1e-5)


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("seed", "backend"), [*((x, "numpy") for x in range(12)), (17, "kernel"), (27, "mjx")]
)
def test_a_random_models_step_and_sensors_by_its_state_and_its_fields(seed, backend, float64):
    model = mujoco.MjModel.from_xml_string(random_xml(seed))
    assert not is_refused(model)
    states = list(random_states(model, seed, 6))
    check(Step(converged(model), states, 1, (*RESULTS, "sensordata"), FIELDS), 1e-5, backend)
