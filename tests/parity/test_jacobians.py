"""The Jacobians of every domain's control step, against central differences of C MuJoCo."""

import copy
import runpy

import jax
import mujoco
import numpy as np
import pytest

import mjxctrl
from mjxctrl.composer.environment import compiled_task
from tests.parity import bricks, oracle, staging
from tests.physics.differences import SEARCH, Step, converged, errors, gradient, weights
from tests.slider import KEY
from tests.test_package import ROOT

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

STATES, LIFT = 20, "manipulation/lift_brick_features"
TASKS = """
    acrobot/swingup ball_in_cup/catch cartpole/two_poles cheetah/run dog/run finger/turn_hard
    fish/swim hopper/hop humanoid/run humanoid_CMU/run lqr/lqr_6_2 manipulator/insert_peg
    pendulum/swingup point_mass/hard quadruped/fetch quadruped/run reacher/hard stacker/stack_2
    swimmer/swimmer6 walker/run
""".split()
ON_KERNEL = ("hopper/hop", "dog/run", "humanoid_CMU/run", LIFT)  # NumPy would need over 10 GB.
SHARES = {"quadruped/fetch": 0.75, "dog/run": 0.75}  # docs/gradients.md gives the cause of each.


def start_of(task):
    """The model, the data, the substeps of a control step, and what stages the nth state."""
    if task == "ant":
        env = runpy.run_path(str(ROOT / "examples/ant.py"))["make"]("mujoco")
        return *env.to_mujoco(env.reset(KEY)[0]), 5, lambda *_: None
    ours = mjxctrl.load(task, backend="mujoco", **{"camera": False} if task == LIFT else {})
    theirs = bricks.load_theirs(task) if task == LIFT else oracle.load(task)
    theirs.reset()

    def stage(n, data, rng):
        theirs.physics.data.qpos[:], theirs.physics.data.qvel[:] = data.qpos, data.qvel
        theirs.physics.forward()
        if task == LIFT:
            bricks.stage(theirs, "grasped" if n % 4 == 3 else "start")
        else:
            staging.stage(task, n, theirs.physics, rng)
        data.qpos, data.qvel = theirs.physics.data.qpos, theirs.physics.data.qvel

    state, _ = ours.from_mujoco(theirs.physics.model, theirs.physics.data)
    return *ours.to_mujoco(state), compiled_task(ours).substeps, stage


def control_steps(task):
    """From the start at rest, from where it settles, and from random actions after that."""
    (model, data, substeps, stage), rng = start_of(task), np.random.default_rng(0)
    low, high = np.where(model.actuator_ctrllimited, model.actuator_ctrlrange.T, [[-1], [1]])
    data.qvel, data.ctrl = 0, (low + high) / 2
    states = [copy.copy(data)]
    mujoco.mj_step(model, data, round(2 / model.opt.timestep))
    while len(states := [*states, copy.copy(data)]) < STATES:
        stage(len(states), data, rng)
        for _ in range(1 if task == LIFT else rng.integers(1, 12)):
            data.ctrl = rng.uniform(low, high)
            data.ctrl[6:] = np.abs(data.ctrl[6:]) if task == LIFT else data.ctrl[6:]  # It grips.
            mujoco.mj_step(model, data, substeps)
    slots = max(x.ncon for x in states) + 8
    return Step(converged(model), states, substeps, slots=slots)


def test_the_tasks_cover_every_domain():
    assert {x.split("/")[0] for x in TASKS} == {x.split("/")[0] for x in mjxctrl.names("suite")}


@pytest.mark.parametrize(
    ("task", "backend"),
    [
        ("hopper/hop", "numpy"),
        *(
            pytest.param(*x, marks=pytest.mark.sweep)
            for x in [
                *((x, "numpy") for x in (*TASKS, "ant") if x not in ON_KERNEL),
                *((x, "kernel") for x in ON_KERNEL),
                ("hopper/hop", "mjx"),
            ]
        ),
    ],
)
def test_jacobians_match_cs_differences_except_at_a_change_of_contacts(task, backend):
    with jax.enable_x64():
        step = control_steps(task)
        forward, reverse = step.ours(backend), step.ours(backend, gradient)
    (error, cause), single = step.against_c(forward, 1e-5), step.ours(backend, gradient)
    cosines = np.sum(single * reverse, 1) / np.prod(np.linalg.norm([single, reverse], axis=2), 0)
    disagreement = errors(reverse, weights(forward.shape[1]) @ forward)
    assert np.isfinite(forward).all()
    assert np.isfinite(single).all()
    assert np.mean(error < 1e-5) >= SHARES.get(task, 0.9)
    assert np.all((error < 1e-5) | (cause != ""))
    assert np.all(disagreement < np.where(cause == SEARCH, 3e-7, 1e-9))
    assert np.median(cosines) > 0.99
