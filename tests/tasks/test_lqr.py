import jax
import numpy as np
import pytest
from dm_control.suite import lqr_solver

import mjxctrl
from mjxctrl import suite
from tests.parity import oracle


@pytest.mark.parametrize("task", ["lqr/lqr_2_1", "lqr/lqr_6_2"])
@pytest.mark.parametrize("backend", [pytest.param("mujoco", marks=pytest.mark.sweep), "mjx"])
def test_the_optimal_policy_attains_its_predicted_value(task, backend):
    env = mjxctrl.load(task, backend=backend)
    solution = env.task.solve()

    def step(carry, _):
        state, timestep, cost, running = carry
        state, timestep = env.step(state, solution.policy(timestep.observation))
        return (
            state,
            timestep,
            cost + running * (1 - timestep.reward),
            running & timestep.mid(),
        ), None

    state, first = env.reset(jax.random.key(0))
    (*_, cost, running), _ = jax.lax.scan(step, (state, first, 0.0, True), length=30_000)
    assert cost == pytest.approx(float(solution.cost_to_go(first.observation)), rel=1e-3)
    assert not running


def test_the_springs_and_the_gain_are_dm_controls_for_a_seed():
    theirs, ours = oracle.load("lqr/lqr_6_2", seed=7), suite.load("lqr", "lqr_6_2", {"random": 7})
    np.testing.assert_array_equal(
        ours.physics.model.jnt_stiffness, theirs.physics.model.jnt_stiffness
    )
    np.testing.assert_allclose(ours.task.solve().gain, lqr_solver.solve(theirs)[1], atol=1e-7)
