"""Locomotion's own options and refusals. tests/parity compares its tasks with dm_control's."""

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mjxctrl
from mjxctrl import Status, locomotion, mjcf
from mjxctrl.agents.interface import Interface
from mjxctrl.locomotion import Ant, GapsCorridor, GoToTarget, RunThroughCorridor, WallsCorridor
from mjxctrl.variations import Choice, LogNormal, Normal, Sequence, Uniform

KEY = jax.random.key(0)

CART = """
<mujoco>
  <option timestep="0.01"/>
  <worldbody>
    <body name="hull" pos="0 0 0.3">{root}
      <geom size="0.1"/>
      <body name="wheel"><joint name="axle"/><geom size="0.1" pos="0 0 -0.2"/></body>
    </body>
  </worldbody>
  <actuator><motor joint="axle"/></actuator>
</mujoco>"""


def on_mujoco(task, **options):
    return mjxctrl.Env(task, backend="mujoco", **options)


def boxes(state, prefix):
    """The positions and sizes of the slots that are in use."""
    model = state.physics._backend.mj_model
    names = [x for i in range(model.ngeom) if (x := model.geom(i).name).startswith(prefix)]
    fields = state.physics.named.model
    pos, size = np.array(fields.geom_pos[names]), np.array(fields.geom_size[names])
    return pos[size[:, 1] > 0.002], size[size[:, 1] > 0.002]


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: WallsCorridor(100, spacing=Uniform(1, 9), slots=20), "97 walls.* slots for 20"),
        (lambda: GapsCorridor(gap_length=Choice([1, 3]), slots=5), "17 platforms.* slots for 5"),
        (lambda: GapsCorridor(1e12), "slots for 1000"),
        (lambda: GapsCorridor(slots=10**9), "slots must be"),
        (lambda: WallsCorridor(spacing=Normal(3, 1)), "pass slots="),
        (lambda: WallsCorridor(wall_width=Uniform(-1, 1)), "least wall_width must be a positive"),
        (lambda: locomotion.EmptyCorridor(width=np.nan), "width must be a positive"),
        (lambda: locomotion.Floor(look="gras"), "Did you mean 'grass'"),
        (lambda: locomotion.CMUHumanoid(2021), "2019 or 2020"),
        (lambda: Ant(camera="egocentric"), "True or False"),
        (lambda: RunThroughCorridor(locomotion.Floor(), Ant()), "a Walker and then an Arena"),
        (lambda: GoToTarget(Ant(), GapsCorridor()), "target_position"),
        (lambda: locomotion.Escape(Ant(), locomotion.Floor()), "needs a Bowl"),
        (lambda: locomotion.Walker(mjcf.from_string(CART), "hul", []), "Did you mean 'hull'"),
        (lambda: mjxctrl.load("locomotion/ant_run_corridor", cameras=True), "mean 'camera'"),
    ],
)
def test_bad_input_is_refused_when_built(build, cause):
    with pytest.raises(ValueError, match=cause):
        build()


def test_running_out_of_slots_with_no_evident_bound_is_flagged():
    arena = WallsCorridor(10, spacing=LogNormal(0, 0.3), slots=7)
    env = on_mujoco(RunThroughCorridor(Ant(), arena))
    states, _ = jax.jit(jax.vmap(env.reset))(jax.random.split(KEY, 16))
    assert set(states.status.tolist()) == {0, Status.SAMPLING_EXHAUSTED}


@settings(max_examples=6)
@given(st.floats(7, 30), st.floats(0.3, 3), st.floats(0.1, 2), st.sampled_from([0.1, 1.0, 3.0]))
def test_the_default_slots_hold_the_densest_corridor_at_any_scale(length, platform, gap, scale):
    arena = GapsCorridor(length, platform_length=platform, gap_length=gap, scale=scale)
    env = on_mujoco(RunThroughCorridor(locomotion.RollingBall(), arena))
    state, _ = env.reset(KEY)
    pos, size = boxes(state, "floor_")
    assert not state.status
    np.testing.assert_allclose(2 * size[:, 0], scale * platform, rtol=1e-5)
    edges = scale * (6 + (platform + gap) * np.arange(len(pos) + 1))
    np.testing.assert_allclose(pos[:, 0] - size[:, 0], edges[:-1], rtol=1e-4)
    assert edges[-2] < scale * length <= edges[-1] * (1 + 1e-5)


def test_a_sequence_goes_from_wall_to_wall():
    arena = WallsCorridor(10, spacing=2, wall_width=Sequence([1, 3]))
    pos, size = boxes(on_mujoco(RunThroughCorridor(Ant(), arena)).reset(KEY)[0], "wall_")
    np.testing.assert_allclose(pos[:, :2], [[4, 1.5], [6, -0.5], [8, 1.5]])
    np.testing.assert_allclose(2 * size[:, 1], [1, 3, 1])


@pytest.mark.parametrize("root", ["", "<freejoint/>"])
def test_a_walker_of_ones_own_stands_where_it_is_put(root):
    walker = locomotion.Walker(mjcf.from_string(CART.format(root=root)), "hull", "wheel")
    task = RunThroughCorridor(
        walker, WallsCorridor(), start_position=(1, 1, 0), start_yaw=np.pi / 2
    )
    state, timestep = on_mujoco(task).reset(KEY)
    torso = state.physics.bind(walker.torso)
    np.testing.assert_allclose(torso.xpos, [1, 1, 0.3], atol=1e-6)
    np.testing.assert_allclose(torso.xmat[:3], [0, -1, 0], atol=1e-6)
    assert timestep.observation["walker/joints_pos"].shape == (1,)


def test_a_roller_turns_left_too():
    walker = locomotion.RollingBall()
    state, _ = on_mujoco(RunThroughCorridor(walker, GapsCorridor(), start_yaw=np.pi / 2)).reset(KEY)
    face, head = state.physics.bind(walker.geoms[1]).xpos, state.physics.bind(walker.torso).xpos
    np.testing.assert_allclose((face - head)[:2], [0, 0.1], atol=1e-6)


def test_the_target_moves_after_so_many_rewarded_steps():
    near = Uniform((-0.1, -0.1), (0.1, 0.1))
    task = GoToTarget(
        Ant(), locomotion.Floor(), target_position=near, start_position=(0, 0), moves_after=3
    )
    env = on_mujoco(task)
    state, places = env.reset(KEY)[0], []
    for _ in range(7):
        state, timestep = env.step(state, np.zeros(8))
        assert timestep.reward == 1
        places.append(float(state.physics.named.data.site_xpos["target", "x"]))
    assert np.flatnonzero(np.diff(places)).tolist() == [2, 5]


def test_the_camera_sees_this_episodes_walls_as_mujoco_does_and_agents_take_its_image():
    arena = WallsCorridor(spacing=Uniform(1, 2), wall_width=Uniform(1, 3), head_start=1)
    env = on_mujoco(RunThroughCorridor(Ant(camera=True), arena), flat_observation=True)
    assert list(env.observation_spec()) == ["observations", "walker/egocentric_camera"]
    seen, drawn = [], []
    for key in jax.random.split(KEY):
        state, timestep = env.reset(key)
        seen.append(np.array(timestep.observation["walker/egocentric_camera"], float))
        drawn.append(env.render(state, "walker/egocentric", 64, 64))
    assert np.abs(np.subtract(seen, drawn)).mean() < 5 < np.abs(seen[0] - seen[1]).mean()
    assert Interface.of(env).observe(timestep.observation).pixels.shape == (1, 64, 64, 3)
