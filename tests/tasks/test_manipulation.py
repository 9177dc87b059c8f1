import dataclasses
import functools

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest
from dm_control import mjcf
from dm_control.entities import props
from dm_control.manipulation.shared import arenas

import mjxctrl
from mjxctrl import Status, manipulation
from mjxctrl.composer.environment import before_first, compiled_task
from mjxctrl.entities.arenas.table import Table
from mjxctrl.entities.props.brick import HEIGHT
from tests.parity.bricks import FEATURES, SCRIPTS
from tests.slider import KEY
from tests.support import batched, quick_only, take

BACKENDS = quick_only(["mujoco", "mjx"], ["mujoco"])


@pytest.mark.sweep
@pytest.mark.parametrize("backend", ["mujoco", "mjx"])
@pytest.mark.parametrize(
    ("name", "script"),
    [
        ("manipulation/reach_site_features", "reach"),
        ("manipulation/lift_brick_features", "pick_up"),
    ],
)
def test_a_script_solves_it(name, script, backend):
    batch = batched(name, backend)
    control = jax.jit(jax.vmap(functools.partial(SCRIPTS[script], batch.env.task)))
    states, _ = batch.reset(seed=0)
    for _ in range(batch.env.episode_length):
        states, timesteps = batch.step(states, np.asarray(control(states.physics)))
    assert timesteps.last().all()
    assert not states.status.any()
    assert np.mean(timesteps.reward > 0.9) > 0.9


@pytest.mark.sweep
@pytest.mark.parametrize("name", FEATURES)
def test_no_start_is_in_penetration_or_has_failed(name):
    """As in dm_control, shut fingers overlap, and joined or resting props press a little."""
    batch = batched(name, "mujoco")
    for seed in range(-(-1000 // batch.count)):
        states = jax.device_get(batch.reset(seed)[0])
        assert not states.status.any()
        model, data = batch.env.to_mujoco(take(states, 0))
        robot = model.body_rootid[model.geom_bodyid] == model.body("jaco_arm/").id
        hand = np.array(["hand/" in model.geom(i).name for i in range(model.ngeom)])
        for i in range(batch.count):
            for field, values in states.physics._overrides.items():
                getattr(model, field)[:] = values[i]
            data.qpos = states.physics.data.qpos[i]
            mujoco.mj_fwdPosition(model, data)
            pairs, depths = data.contact.geom, -data.contact.dist
            allowed = np.where(robot[pairs].any(1), 0, 1e-4)
            assert ((depths <= allowed) | hand[pairs].all(1)).all(), (seed, i, pairs, depths)


@dataclasses.dataclass(frozen=True)
class Pull(mjxctrl.Task):
    """Presses a brick onto a fixed one, and then pulls it up with the action, in newtons."""

    @functools.cached_property
    def bricks(self):
        return manipulation.Brick(), manipulation.Brick()

    def build(self):
        table = Table()
        # As the Jaco does.
        table.model.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_NATIVECCD
        table.attach(self.bricks[0]).pos = PLACE
        table.attach(self.bricks[1], freejoint=True).pos = PLACE + np.array([0, 0, APART])
        return table

    def action_spec(self, actuators):
        return actuators.replace(shape=(), minimum=-100, maximum=100)

    def act(self, physics, action):
        return physics.bind(self.bricks[1].root_body).set(xfrc_applied=action * np.eye(6)[2])

    def reward(self, physics):
        return physics.data.qpos[2] - HEIGHT


PLACE, APART = np.array([0.08, -0.06, 0]), HEIGHT + 0.005
FORCES = np.hstack([np.linspace(0, -60, 40), np.zeros(10), np.linspace(0, 20, 100)])  # Each 20 ms.


def parting_force(gaps):
    assert abs(gaps[49]) < 0.0005, "They are joined."
    return FORCES[50 + np.argmax(np.array(gaps[50:]) > 0.005)]


@functools.cache
def their_parting_force():
    arena, bricks = arenas.Standard(), [props.Duplo(), props.Duplo()]
    arena.mjcf_model.option.flag.nativeccd = "disable"
    for brick in bricks:
        brick.initialize_episode_mjcf(np.random.RandomState(0))
    arena.attach(bricks[0]).pos = PLACE
    arena.add_free_entity(bricks[1]).pos = PLACE + np.array([0, 0, APART])
    physics, gaps = mjcf.Physics.from_mjcf_model(arena.mjcf_model), []
    for force in FORCES:
        physics.data.xfrc_applied[-1, 2] = force
        physics.step(10)
        gaps.append(physics.data.qpos[2] - HEIGHT)
    return parting_force(gaps)


@pytest.mark.parametrize("backend", BACKENDS)
def test_joined_bricks_hold_and_part_at_dm_controls_force(backend):
    slots = {"contact_slots": 96} if backend == "mjx" else {}
    env = mjxctrl.Env(Pull(), control_timestep=0.02, backend=backend, **slots)
    state, _ = before_first(env, KEY)
    state, gaps = env.step(state, 0.0)[0], []
    for force in FORCES:
        state, timestep = env.step(state, force)
        gaps.append(float(timestep.reward))
    assert not state.status
    assert parting_force(gaps) == pytest.approx(their_parting_force(), rel=0.2)
    assert parting_force(gaps) > 20 * 9.81 * compiled_task(env).backend.mj_model.body_mass[-1]


def test_a_hand_that_cannot_be_placed_is_flagged():
    class TooFar(manipulation.Manipulation):
        def initialize(self, physics, key):
            return self.place_hand(physics, key, (0, -3, 0.2))

        def reward(self, physics):
            return jnp.zeros(())

    state, _ = mjxctrl.Env(TooFar(), backend="mujoco").reset(KEY)
    assert state.status == Status.SAMPLING_EXHAUSTED | Status.IK_FAILED


def test_load_stands_in_for_dm_controls():
    env = manipulation.load("reach_site_features", seed=1)
    first, timestep = env.reset(), env.step(env.action_spec().maximum)
    assert (first.reward, timestep.discount) == (None, 1)
    for key, spec in env.observation_spec().items():
        spec.validate(timestep.observation[key])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: manipulation.load("lift_brik_vision"), "Did you mean 'lift_brick_vision'"),
        (lambda: manipulation.get_environments_by_tag("feature"), "Did you mean 'features'"),
        (lambda: manipulation.Brick((255, 0, 0)), "from 0 to 1"),
        (lambda: manipulation.Box(mass=0), "mass must be a positive"),
    ],
)
def test_bad_input_names_the_fix(call, message):
    with pytest.raises(ValueError, match=message):
        call()
