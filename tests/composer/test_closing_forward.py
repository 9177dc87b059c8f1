"""`Task.ends_with_forward`."""

import functools

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest

import mjxctrl
from mjxctrl.composer.environment import before_first
from tests.composer.scenes import KEY
from tests.support import XmlTask

SPRING = """
<mujoco><option timestep="0.01" gravity="0 0 0"/>
  <worldbody><body>
    <joint name="rail" type="slide" stiffness="50" springref="0.1"/><geom size="0.1" mass="1"/>
  </body></worldbody>
  <actuator><general joint="rail" biastype="affine" biasprm="2 0 0"/></actuator>
</mujoco>"""


class Fresh(XmlTask):
    ends_with_forward = True

    def observe(self, physics):
        return {"qacc": physics.data.qacc[0]}


class Watched(Fresh):
    def initialize(self, physics, key):
        return self.remember(physics, substep=0.0, step=0.0)

    def after_substep(self, physics, key):
        return self.remember(physics, substep=physics.data.qacc[0])

    def after_step(self, physics, key):
        return self.remember(physics, step=physics.data.qacc[0])

    def metrics(self, physics):
        return {name: self.recall(physics, name) for name in ("substep", "step")}


@pytest.mark.parametrize(
    ("task", "substeps", "options"),
    [
        (Fresh, 3, {"backend": "mujoco"}),
        (Fresh, 3, {"backend": "mjx"}),
        pytest.param(Fresh, 3, {"backend": "kernel"}, marks=pytest.mark.sweep),
        pytest.param(Fresh, 3, {"backend": "mjx", "tuned": False}, marks=pytest.mark.sweep),
        (Watched, 3, {"backend": "mujoco"}),
        (Watched, 1, {"backend": "mujoco"}),
    ],
)
def test_a_step_ends_with_a_forward_and_a_start_stays_unactuated(task, substeps, options):
    model = mujoco.MjModel.from_xml_string(SPRING)
    data = mujoco.MjData(model)
    data.ctrl = 1
    mujoco.mj_step(model, data, substeps)
    last_substep = data.qacc[0]
    mujoco.mj_forward(model, data)

    env = mjxctrl.Env(task(SPRING), control_timestep=0.01 * substeps, **options)
    state, first = env.step(jax.jit(functools.partial(before_first, env))(KEY)[0], jnp.ones(1))
    state, second = env.step(state, jnp.ones(1))
    np.testing.assert_allclose(first.observation["qacc"], 50 * 0.1, rtol=1e-5)
    np.testing.assert_allclose(second.observation["qacc"], data.qacc[0], rtol=1e-5)
    if task is Watched:
        np.testing.assert_allclose([*state.metrics.values()], [last_substep, *data.qacc], rtol=1e-5)
