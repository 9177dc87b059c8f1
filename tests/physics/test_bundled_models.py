"""The models that ship with MuJoCo, as a user's own: each steps as in C or is refused by name."""

import copy
import dataclasses
import warnings
from pathlib import Path

import jax
import mujoco
import numpy as np
import pytest

import mjxctrl
from mjxctrl.composer.environment import before_first, compiled_task
from mjxctrl.errors import SingleContactWarning, UsageError
from mjxctrl.physics import exchange
from mjxctrl.physics.model.pairs import find_pairs
from tests.support import BATCH, quick_only, relative_error, stack

PACKAGE = Path(mujoco.__file__).parent
FILES = {
    path.relative_to(folder).with_suffix("").as_posix(): path
    for folder in (PACKAGE / "testdata", PACKAGE / "mjx/test_data")
    for path in sorted(folder.rglob("*.xml"))
}
REFUSED = {
    "actuator/general_dyntype": "Joint 'slide1' has a motion that other joints repeat",
    "model": "Sensor 8 has the type mjSENS_JOINTLIMITFRC",
    "msh": "The model has no joints",
    "ray": "The model has no joints",
}
ACCEPTED = [file for file in FILES if file not in REFUSED]
ON_TERRAIN = "barkour_v0/assets/barkour_v0_mjx"
WARNED = {
    "one is a heightfield": [ON_TERRAIN],
    "may stop C's solver early": [
        ON_TERRAIN,
        "convex",
        "quadratic_frictionloss",
        *(file for file in FILES if file.startswith(("humanoid/", "shadow_hand/"))),
    ],
}
NEVER_TOUCH = ["actuator/arm26", "actuator/tendon_force_clamp"]  # Though they have a pair that may.
QUICK = ["tendon/tendon"]
COMPARED = ("qpos", "qvel", "act", "sensordata")
STATES = 7  # A batch of eight would be padded to 64.

pytestmark = pytest.mark.filterwarnings("ignore:Inertia matrix is too close to singular")


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    """C logs its warnings to a file in the working directory."""
    monkeypatch.chdir(tmp_path)


@dataclasses.dataclass(frozen=True)
class FileTask(mjxctrl.Task):
    file: str
    follows_advice: bool = False

    def build(self):
        spec = mujoco.MjSpec.from_file(str(FILES[self.file]))
        if self.follows_advice and self.file in WARNED["may stop C's solver early"]:
            spec.option.iterations = spec.option.ls_iterations = 20
        return spec

    def observe(self, physics):
        return {name: getattr(physics.data, name) for name in COMPARED}

    def reward(self, physics):
        return physics.data.time


def exact(task):
    """The task's model, with C's searches run to the end."""
    model = task.build().compile()
    model.opt.tolerance, model.opt.ccd_tolerance, model.opt.ccd_iterations = 0, 1e-14, 500
    return model


def random_start(model, rng):
    data = mujoco.MjData(model)
    mujoco.mj_integratePos(model, data.qpos, rng.normal(0, 0.5, model.nv), 1)
    lift = 0.5 if model.nhfield else 0  # Terrain does not push out what is buried in it.
    for joint in map(model.joint, range(model.njnt)):
        qpos, rest = data.joint(joint.id).qpos, model.qpos0[joint.qposadr[0] :]
        if joint.type == mujoco.mjtJoint.mjJNT_FREE:
            qpos[:3] = rest[:3] + rng.normal([0, 0, lift], 0.02)
        elif joint.type == mujoco.mjtJoint.mjJNT_SLIDE:
            qpos[:] = rest[0] + rng.normal(0, 0.25 * model.stat.extent)
        elif joint.type == mujoco.mjtJoint.mjJNT_HINGE and joint.limited:
            qpos[:] = rng.uniform(*joint.range)
    data.ctrl, data.act = rng.normal(size=model.nu), rng.uniform(size=model.na)
    return data


def busy_moment(model, rng):
    """Of a random second in C, the moment with the most active constraints, with new controls."""
    data, busiest = random_start(model, rng), None
    while data.time < 1 and not data.warning.number.any():
        mujoco.mj_forward(model, data)
        if busiest is None or data.nefc > busiest.nefc:
            busiest = copy.copy(data)
        mujoco.mj_step(model, data, 10)
    busiest.qvel += rng.normal(0, 0.3, model.nv)
    busiest.ctrl = rng.normal(size=model.nu)
    return busiest


def busy_moments(model, count=STATES):
    rng = np.random.default_rng(0)
    return [busy_moment(model, rng) for _ in range(count)]


def batch_of(env, moments):
    """The states that `from_mujoco` would give, with no forward pass to compile."""
    state = before_first(env, jax.random.key(0))[0].replace(_ended=np.array(False))
    model = compiled_task(env).backend.mj_model
    return stack(
        [
            state.replace(physics=exchange.from_mujoco(compiled_task(env).backend, model, x, ()))
            for x in moments
        ]
    )


def errors_against_c(env, model, moments):
    """From each moment, the worst error after one step. Ours must fail only where C's does."""
    actions = np.stack([data.ctrl for data in moments])
    states, timesteps = jax.jit(jax.vmap(env.step))(batch_of(env, moments), actions)
    after = [copy.copy(data) for data in moments]
    for data in after:
        mujoco.mj_step(model, data)
        mujoco.mj_step1(model, data)
    diverged = np.array([x.warning[mujoco.mjtWarning.mjWARN_BADQACC].number > 0 for x in after])
    np.testing.assert_array_equal(states.status, diverged * int(mjxctrl.Status.DIVERGED))
    errors = [
        relative_error(actual, [getattr(data, name) for data in after])
        for name, actual in timesteps.observation.items()
    ]
    return np.where(diverged, 0, np.max(errors, 0))


def test_the_models_are_found():
    assert len(FILES) >= 40


@pytest.mark.parametrize("file", REFUSED)
def test_a_model_that_mjx_cannot_simulate_is_refused_by_name(file):
    with pytest.raises(UsageError, match=f'(?s)^{REFUSED[file]}.*backend="mujoco"'):
        mjxctrl.Env(FileTask(file))


@pytest.mark.parametrize("file", ACCEPTED)
def test_the_others_are_accepted_with_a_warning_of_each_difference(file):
    with warnings.catch_warnings(record=True, action="always") as caught:
        mjxctrl.Env(FileTask(file))
    expected = [message for message, files in WARNED.items() if file in files]
    assert len(caught) == len(expected)
    assert all(any(message in str(x.message) for x in caught) for message in expected)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("file", quick_only([x for x in ACCEPTED if x != ON_TERRAIN], QUICK))
def test_a_step_on_mjx_matches_c(file, float64):
    task = FileTask(file, follows_advice=True)
    model = exact(task)
    moments = busy_moments(model)
    has_limits = model.jnt_limited.any() or model.tendon_limited.any()
    has_contacts = len(find_pairs(model).first) > 0 and file not in NEVER_TOUCH
    assert any(data.nl for data in moments) == has_limits
    assert any(data.ncon for data in moments) == has_contacts
    errors = errors_against_c(mjxctrl.Env(task), model, moments)
    assert errors.max() < 1e-6


@pytest.mark.sweep
def test_a_step_on_terrain_matches_c_where_the_contacts_are_as_many(float64):
    task = FileTask(ON_TERRAIN, follows_advice=True)
    with pytest.warns(SingleContactWarning, match="heightfield"):
        env = mjxctrl.Env(task)
    model = exact(task)
    moments = busy_moments(model, BATCH)
    as_many = batch_of(env, moments).physics.count_contacts() == np.array([x.ncon for x in moments])
    errors = errors_against_c(env, model, moments)
    assert as_many.mean() > 0.8
    assert errors[as_many].max() < 1e-6


@pytest.mark.parametrize("file", quick_only(FILES, QUICK))
def test_a_step_on_mujoco_matches_c(file, float64):
    task = FileTask(file)
    model = task.build().compile()
    errors = errors_against_c(mjxctrl.Env(task, backend="mujoco"), model, busy_moments(model))
    assert errors.max() < 1e-12
