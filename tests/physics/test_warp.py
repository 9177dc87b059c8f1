"""The warp backend against C. Warp runs on the CPU here, so there are few environments."""

import dataclasses
import functools

import chex
import jax
import numpy as np
import pytest

import mjxctrl
from mjxctrl.composer.environment import before_first
from mjxctrl.physics.fields import INPUTS, OUTPUTS
from tests.parity import oracle
from tests.support import XmlTask, relative_error, take

pytestmark = pytest.mark.xdist_group("warp")  # Warp compiles its kernels once a process.

PUCK = """
<mujoco><option timestep="0.005"><flag energy="enable"/></option><worldbody>
  <geom name="hump" size="0.5" pos="3 0 -0.5"/>
  <body name="puck" pos="0 0 0.1">
    <joint type="slide" axis="1 0 0"/><joint name="lift" type="slide"/>
    <geom size="0.1"/><site name="skin" size="0.2"/>
  </body>
</worldbody>
<actuator><position joint="lift" kp="10"/></actuator>
<sensor><touch site="skin"/><jointvel joint="lift"/><subtreelinvel body="puck"/></sensor></mujoco>
"""
KEYS, ACTIONS = jax.random.split(jax.random.key(0), 4), np.full((4, 1), -0.3, np.float32)
FIRST_OF_EACH_DOMAIN = list({x.split("/")[0]: x for x in reversed(mjxctrl.names("suite"))}.values())


@dataclasses.dataclass(frozen=True)
class Land(XmlTask):
    """Each episode moves a geom of the world's under the puck, and enlarges it."""

    xml: str = PUCK

    def initialize(self, physics, key):
        x = jax.random.uniform(key, maxval=0.05)
        physics = physics.named.model.geom_pos.at["hump", "x"].set(x)
        return physics.named.model.geom_size.at["hump", 0].set(0.51)


class Run:
    def __init__(self, backend, **options):
        env = mjxctrl.Env(Land(), control_timestep=0.01, backend=backend, **options)
        self.step = jax.jit(jax.vmap(env.step))
        self.first, _ = self.step(jax.vmap(functools.partial(before_first, env))(KEYS)[0], ACTIONS)
        self.second, _ = self.step(self.first, ACTIONS)


@pytest.fixture(scope="module")
def warp():
    return Run("warp")


def test_a_start_and_a_step_on_moved_scenery_match_c(warp):
    c = Run("mujoco")
    assert (c.second.physics.named.data.sensordata[0] > 1).all()
    for ours, theirs in ((warp.first, c.first), (warp.second, c.second)):
        assert not ours.status.any()
        for name in INPUTS + OUTPUTS:
            fields = (getattr(state.physics.data, name) for state in (ours, theirs))
            assert relative_error(*fields).max() < 1e-4, name


def test_one_environment_restarts_and_the_others_go_on(warp):
    ending = np.arange(4) == 2
    undisturbed, _ = warp.step(warp.second, ACTIONS)
    states, timesteps = warp.step(warp.second.replace(_ended=ending), ACTIONS)
    np.testing.assert_array_equal(timesteps.first(), ending)
    chex.assert_trees_all_equal(take(states, ~ending), take(undisturbed, ~ending))
    hump = [x.physics.named.data.geom_xpos["hump", "x"][2] for x in (states, undisturbed)]
    assert hump[0] != hump[1]
    assert states.physics.data.time[2] == 0


def test_contacts_are_counted_for_each_environment(warp):
    physics = warp.first.physics.named.data.qpos.at["lift"].set(np.array([[0], [1], [0], [1.0]]))
    assert jax.jit(mjxctrl.Physics.count_contacts)(physics).tolist() == [1, 0, 1, 0]


def test_a_full_contact_buffer_raises_a_flag():
    xml = PUCK.replace('name="hump" size="0.5" pos="3 0', 'size="0.51" pos="0.02 0 -0.5"/>'
        '<geom size="0.51" pos="0 0')  # fmt: skip
    state, _ = mjxctrl.Env(XmlTask(xml), backend="warp", contact_slots=1).reset(KEYS[0])
    assert state.status == mjxctrl.Status.CONTACT_OVERFLOW


def test_a_terrain_for_each_episode_is_refused():
    env = mjxctrl.load("quadruped/escape", backend="warp")
    with pytest.raises(ValueError, match=r'one hfield_data for all.*backend="mjx"'):
        jax.eval_shape(env.reset, KEYS[0])


def test_float64_is_refused(float64):
    with pytest.raises(ValueError, match="float32"):
        mjxctrl.Env(Land(), backend="warp").reset(KEYS[0])


def test_without_warp_the_error_gives_the_command(monkeypatch):
    monkeypatch.setattr("mujoco.mjx.warp.WARP_INSTALLED", False)
    with pytest.raises(ValueError, match=r"pip install 'mjxctrl\[warp\]'"):
        mjxctrl.load("walker/walk", backend="warp")


@pytest.mark.sweep
@pytest.mark.parametrize(
    "name",
    [
        "cartpole/swingup",
        "finger/turn_hard",
        "hopper/hop",
        "humanoid/run",
        "manipulator/insert_peg",
    ],
)
def test_one_step_matches_dm_control(name):
    errors = oracle.step_errors(name, "warp")
    np.testing.assert_array_less(np.quantile(errors, [0.5, 0.95]), (1e-3, 3e-2))


@pytest.mark.sweep
@pytest.mark.parametrize("name", FIRST_OF_EACH_DOMAIN)
def test_every_domain_is_accepted(name):
    env = mjxctrl.load(name, backend="warp")
    state, first = jax.eval_shape(env.reset, KEYS[0])
    _, second = jax.eval_shape(env.step, state, np.zeros(env.action_spec().shape, np.float32))
    assert second.observation == first.observation
