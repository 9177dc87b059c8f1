"""What the next stage to be written may count on."""

import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mjxctrl
from mjxctrl.composer.environment import compiled_task
from mjxctrl.physics.engine.collision.detection import Detector
from mjxctrl.physics.engine.constraints.assembly import make_constraint
from mjxctrl.physics.engine.model import Model
from mjxctrl.physics.engine.pipeline import forward_dynamics
from mjxctrl.physics.engine.types import State
from mjxctrl.physics.fields import INPUTS
from mjxctrl.physics.physics import at_rest
from tests.physics.test_pipeline import COUPLING, creature, random_states
from tests.support import XmlTask, quickly_compiled


def test_the_state_is_mujocos():
    assert State._fields == INPUTS


def test_every_group_of_rows_is_a_pytree_with_a_jacobian_and_its_transpose(float64):
    env = mjxctrl.Env(XmlTask(creature(extra=COUPLING)), backend="mujoco")
    backend, data = compiled_task(env).backend, random_states(env, spread=0.05).data
    state = State(*(np.moveaxis(getattr(data, x), 0, -1) for x in INPUTS))
    m = Model.of(backend.mj_model, {}, lambda: backend.to_mjx_model({}))
    detector = Detector(backend.mj_model, None)

    @quickly_compiled
    def build(state):
        now = forward_dynamics(m, detector, state, jnp.ones(state.lanes, bool))
        constraints = make_constraint(m, now.motion, now.bias, detector.pairs, now.contacts)
        return [group.rows for group in constraints.groups]

    rng, groups = np.random.default_rng(0), build(state)
    assert len(groups) == 4
    for rows in groups:
        x, force = rng.normal(size=state.qvel.shape), rng.normal(size=rows.aref.shape)
        power = (rows.multiply(x) * force).reshape(-1, state.lanes).sum(0)
        assert power.any()
        np.testing.assert_allclose((rows.multiply_transpose(force) * x).sum(0), power, atol=1e-12)


def test_a_profile_names_the_stages():
    env = mjxctrl.Env(XmlTask(creature(extra=COUPLING)))
    step = jax.jit(lambda physics: physics.step())
    program = step.lower(at_rest(compiled_task(env).backend)).as_text(debug_info=True)
    stages = """kinematics com_velocities composite_rigid_body newton_euler tendon passive actuation
        collision general_rows make_constraint solve euler sense_motion sense_forces""".split()
    assert [x for x in stages if f"{x}/" not in program] == []


@pytest.mark.sweep
def test_the_type_checker_catches_a_misspelt_field(tmp_path):
    (script := tmp_path / "stage.py").write_text("""
from mjxctrl.physics.engine.model import Model
from mjxctrl.physics.engine.types import Motion

def stage(m: Model, motion: Motion) -> object:
    return m.body_mass * motion.poses.xpos, m.body_mas, motion.poses.xpoz
""")
    as_make_lint = os.environ | {"PYTHONPATH": f"{sys.prefix}/numpy-types"}
    command = [sys.executable, "-m", "mypy", script]
    checked = subprocess.run(command, env=as_make_lint, capture_output=True, text=True)
    assert "Found 2 errors" in checked.stdout
    assert 'no attribute "body_mas"' in checked.stdout
    assert 'no attribute "xpoz"' in checked.stdout
