import dataclasses
import functools

import jax
import mujoco
import numpy as np
import pytest

import mjxctrl
from mjxctrl import mjcf
from mjxctrl.composer.environment import before_first, compiled_task
from mjxctrl.physics.model import constants
from mjxctrl.physics.physics import at_rest
from mjxctrl.variations import Additive, Multiplicative, Rotated, Sequence, Uniform
from mjxctrl.variations import UniformQuaternion as AnyTurn
from tests.composer.scenes import CART, KEY, Show
from tests.slider import Slide, slider
from tests.support import XmlTask, quick_only, relative_error, take

SCALED = Multiplicative(Uniform(0.7, 1.4))

# Every primitive, alone and together; a body that compiles as simple; a mesh; a servo; a tendon.
SCENE = """
<mujoco><compiler {compiler}/><option><flag multiccd="disable"/></option>
<default><geom contype="1" conaffinity="0"/></default>
<asset><mesh name="wedge" vertex="0 0 0  .1 0 0  0 .1 0  0 0 .1"/></asset>
<worldbody><geom name="floor" type="plane" size="1 1 1" conaffinity="1"/>
  <site name="hook" pos="0 0 1"/>
  <camera name="far" mode="targetbody" target="arm" pos="1 1 1"/>
  <body name="dumbbell" pos="1 0 0.06"><freejoint/>
    <geom name="left" size="0.1" pos="-0.2 0 0"/><geom name="right" size="0.1" pos="0.2 0 0"/>
  </body>
  <body name="puck" pos="-1 0 0.02"><joint type="slide" axis="0 0 1" armature="0.3"/>
    <geom name="puck" type="cylinder" size="0.1 0.05"/></body>
  <body name="arm" pos="0 0 0.05"><joint name="pin" axis="0 1 0" range="1 20" damping="0.1"/>
    <geom name="rod" type="capsule" size="0.04" fromto="0 0 0 0.3 0 0" mass="2"/>
    <camera mode="trackcom" pos="0 1 0" euler="10 20 30"/>
    <light mode="track" pos="0 0 1" dir="1 0 1"/>
    <body name="hand" pos="0.3 0 0"><joint type="ball"/><site name="ring" pos="0.1 0 0"/>
      <geom name="palm" type="box" size="0.05 0.06 0.07" euler="10 0 30" density="3000"/>
      <geom name="egg" type="ellipsoid" size="0.02 0.03 0.04" pos="0.1 0 0"/>
      <geom type="mesh" mesh="wedge" contype="0"/>
    </body>
  </body>
</worldbody>
<tendon><spatial name="cord" range="0 0.5"><site site="hook"/><site site="ring"/></spatial></tendon>
<actuator><position name="servo" joint="pin" kp="5"/><motor tendon="cord"/></actuator></mujoco>
"""
SOLIDS = ("left", "right", "puck", "rod", "palm", "egg")


def fresh_errors(env, rebuild, count=4):
    """How far one step, and the derived constants, are from C's on a model compiled anew."""
    states, _ = jax.jit(jax.vmap(env.reset))(jax.random.split(KEY, count))
    actions = np.full((count, *env.action_spec().shape), 0.3)
    after, _ = jax.jit(jax.vmap(env.step))(states, actions)
    assert not after.status.any()
    errors = []
    for i in range(count):
        physics = take(states, i).physics
        model = rebuild(env.task.build(), physics.named.model).compile()
        data = mujoco.MjData(model)
        data.qpos, data.qvel, data.ctrl = physics.data.qpos, physics.data.qvel, actions[i]
        mujoco.mj_step(model, data, compiled_task(env).substeps)
        errors.append(relative_error([after.physics.data.qvel[i]], [data.qvel]))
        for name in constants.stale(model, physics._overrides):
            errors.append(relative_error([physics._overrides[name]], [getattr(model, name)]))
    assert np.ptp(after.physics.data.qvel, axis=0).max() > 1e-3
    return np.hstack(errors)


def resize(spec, geom_names, drawn):
    """Writes the drawn sizes, and returns the model that they make."""
    compiled = spec.compile()
    for geom in map(spec.geom, geom_names):
        geom.fromto, geom.alt.type = [np.nan] * 6, mujoco.mjtOrientation.mjORIENTATION_QUAT
        geom.pos, geom.quat = compiled.geom_pos[geom.id], compiled.geom_quat[geom.id]
        geom.size = drawn.geom_size[geom.name]
    return spec.compile()


@pytest.mark.usefixtures("float64")
@pytest.mark.filterwarnings("ignore:compiler attribute 'settotalmass'")
@pytest.mark.parametrize(
    ("backend", "compiler"),
    [
        ("mujoco", 'settotalmass="9" boundmass="3"'),
        pytest.param("mujoco", "", marks=pytest.mark.sweep),
        pytest.param("mjx", "", marks=pytest.mark.sweep),
        pytest.param("kernel", "", marks=pytest.mark.sweep),
    ],
)
def test_drawn_sizes_and_more_match_a_freshly_compiled_model(backend, compiler):
    vary = {
        "geom_size": SCALED,
        ("geom_pos", "puck", "x"): Additive(Uniform(0, 0.1)),
        ("geom_quat", "palm"): Rotated(AnyTurn()),
        ("geom_friction", "floor", 0): Uniform(1, 2),
        ("actuator_gainprm", "servo", 0): SCALED,
        ("dof_damping", "pin"): SCALED,
        ("opt.gravity", "z"): SCALED,
    }

    def rebuild(spec, drawn):
        resize(spec, SOLIDS, drawn)
        spec.geom("puck").pos, spec.geom("palm").quat = (
            drawn.geom_pos["puck"],
            drawn.geom_quat["palm"],
        )
        spec.geom("floor").friction = drawn.geom_friction["floor"]
        spec.actuator("servo").set_to_position(float(drawn.actuator_gainprm["servo", 0]))
        spec.joint("pin").damping[0] = drawn.dof_damping["pin"][0]
        spec.option.gravity = drawn.opt.gravity[:]
        return spec

    task = XmlTask(SCENE.format(compiler=compiler))
    env = mjxctrl.Env(task, control_timestep=0.01, backend=backend, vary=vary)
    assert fresh_errors(env, rebuild).max() < 1e-6


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize("backend", ["mujoco", "mjx", "kernel"])
@pytest.mark.sweep
def test_a_walker_of_drawn_masses_and_sizes_matches_a_freshly_compiled_one(backend):
    def rebuild(spec, drawn):
        model = resize(spec, [x.name for x in spec.geoms], drawn)
        for geom in spec.geoms[1:]:
            geom.mass = drawn.body_mass[geom.parent.name]
            assert abs(geom.mass / model.body(geom.parent.name).mass[0] - 1) < 0.4
        return spec

    env = mjxctrl.load(
        "walker/walk", backend=backend, vary={"body_mass": SCALED, "geom_size": SCALED}
    )
    assert fresh_errors(env, rebuild, count=8).max() < 1e-6


ONE_A_DOMAIN = list(
    {name.split("/")[0]: name for name in reversed(mjxctrl.names("suite"))}.values()
)


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize("name", quick_only(ONE_A_DOMAIN, ["point_mass/easy"]))
def test_any_built_in_task_varies_with_the_same_constants_on_each_backend(name):
    vary = {"body_mass": SCALED, "dof_armature": SCALED, "actuator_gear": SCALED}

    def overrides(backend):
        compiled = compiled_task(mjxctrl.load(name, backend=backend, vary=vary))
        physics, _ = jax.jit(compiled.randomiser)(at_rest(compiled.backend), KEY, 0, {})
        return physics._overrides

    ours, theirs = overrides("mjx"), overrides("mujoco")
    assert {"dof_invweight0", "actuator_acc0"} < ours.keys() == theirs.keys()
    for field in ours:
        np.testing.assert_allclose(ours[field], theirs[field], rtol=1e-7, atol=1e-9, err_msg=field)


@pytest.mark.parametrize("backend", ["mjx", "kernel"])
def test_a_drawn_gravity_and_mass_move_a_cart_as_they_should(backend):
    xml = CART.replace('axis="1 0 0"', 'axis="0 0 1"')
    vary = {"opt.gravity": SCALED, "geom_size": SCALED, "body_mass": SCALED}
    env = mjxctrl.Env(XmlTask(xml), backend=backend, vary=vary)
    step = jax.jit(jax.vmap(env.step))
    states = jax.vmap(functools.partial(before_first, env))(jax.random.split(KEY, 4))[0]
    physics = step(step(states, np.ones((4, 1)))[0], np.ones((4, 1)))[0].physics
    gravity, mass = physics.named.model.opt.gravity["z"], physics.named.model.body_mass["cart"]
    assert len(set(gravity.tolist())) == len(set(mass.tolist())) == 4
    np.testing.assert_allclose(physics.data.qacc[:, 0], gravity + 1 / mass, rtol=1e-5)


def cart(**vary):
    model = mjcf.from_string(CART)
    vary = {(field, model.find("body", "cart")): x for field, x in vary.items()}
    task = Show(model, observe=lambda physics: {"mass": physics.named.model.body_mass["cart"]})
    return mjxctrl.Env(task, backend="mujoco", time_limit=0.01, vary=vary)


def test_a_sequence_follows_the_episodes_through_every_adapter():
    env, expected = cart(body_mass=Sequence([1, 2, 3])), [1, 2, 3, 1]
    timesteps = mjxctrl.rollout(env, KEY, steps=7)[1]
    assert timesteps.observation["mass"][::2].tolist() == expected
    one = mjxctrl.adapters.to_dm_env(env)
    assert [one.reset().observation["mass"] for _ in expected] == expected
    assert one.physics.named.model.body_mass["cart"] == 1
    many = mjxctrl.adapters.to_gymnasium_vector(
        env, 2, autoreset_mode="SameStep", flat_observation=False
    )
    seen = [many.reset(seed=0)[0], many.step(np.zeros((2, 1)))[0], many.reset()[0]]
    assert [x["mass"][0] for x in (*seen, many.reset(seed=0)[0])] == expected


def test_noise_starts_from_the_compiled_value_in_each_episode():
    masses = mjxctrl.rollout(cart(body_mass=SCALED), KEY, steps=199)[1].observation["mass"][::2]
    assert 0.7 <= masses.min() < 0.75 < 1.35 < masses.max() <= 1.4


@dataclasses.dataclass(frozen=True)
class Heavier(XmlTask):
    def initialize(self, physics, key):
        return physics.named.model.body_mass.at["cart"].set(4).set_const()


def test_set_const_lets_a_task_change_a_mass_itself():
    env = mjxctrl.Env(Heavier(CART), backend="mujoco")
    state, _ = env.step(env.reset(KEY)[0], np.ones(1))
    assert state.physics.data.qacc[0] == pytest.approx(1 / 4)


@pytest.mark.parametrize(
    ("vary", "message"),
    [
        ({"body_mas": SCALED}, "Did you mean 'body_mass'"),
        ({("body_mass", "hnad"): SCALED}, "Did you mean 'hand'"),
        ({"geom_type": SCALED}, "structure"),
        ({"opt.timestep": SCALED}, "Unknown model field"),
        ({"body_mass": Uniform([1, 2], [3, 4])}, r"body_mass, of shape \(5,\)"),
        ({"body_mass": "heavy"}, "cannot draw body_mass"),
        ({("jnt_springyield", "pin"): Uniform()}, "springyield is 0"),
        ({"geom_pos": SCALED}, "a mesh or a shell"),
        ({"body_mass": SCALED, "dof_M0": SCALED}, "dof_M0 follows"),
        ([SCALED], "must be a mapping"),
    ],
)
def test_a_variation_that_cannot_work_is_refused(vary, message):
    with pytest.raises(ValueError, match=message):
        mjxctrl.Env(XmlTask(SCENE.format(compiler="")), backend="mujoco", vary=vary)


def test_cumulative_noise_lasts_from_episode_to_episode_until_a_new_seed():
    vary = {("body_mass", "cart"): Multiplicative(2.0, cumulative=True)}
    env = slider(time_limit=0.1, vary=vary)
    state, masses = env.reset(KEY)[0], []
    for _ in range(6):
        masses.append(float(state.physics.named.model.body_mass["cart"]))
        state, _ = env.step(state, np.zeros(1))
    assert masses == [2, 2, 4, 4, 8, 8]
    vector = mjxctrl.adapters.to_gymnasium_vector(env, 2)
    for seed in (0, None, [None, 1]):
        vector.reset(seed=seed)
    assert vector._states.physics.named.model.body_mass["cart"].tolist() == [8, 2]


def test_a_corruptor_remembers_within_an_episode():
    class Drifting(Slide):
        observables = {  # noqa: RUF012
            "drift": mjxctrl.Observable(lambda _: 1.0, corruptor=Additive(0.5, cumulative=True))
        }

    _, timesteps = jax.lax.scan(
        (env := slider(task=Drifting(), time_limit=0.2)).step, env.reset(KEY)[0], np.zeros((4, 1))
    )
    assert timesteps.observation["drift"].tolist() == [2, 2.5, 1.5, 2]
    with pytest.raises(ValueError, match="remembers its earlier draws"):
        Additive(0.5, cumulative=True)(KEY, 1.0)
