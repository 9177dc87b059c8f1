"""The tuned pipeline against C, on models that have what the suite's lack."""

import jax
import numpy as np
import pytest

import mjxctrl
from mjxctrl.composer.environment import compiled_task
from mjxctrl.composer.initializers.sampling import random_joints
from mjxctrl.physics.fields import INPUTS, OUTPUTS
from mjxctrl.physics.physics import at_rest
from tests.support import BATCH, XmlTask, quickly_compiled, relative_error


def creature(option="", floor="", extra=""):
    """Every kind of joint, a mocap body with a child, a tendon, stateful actuators, sensors."""
    return f"""
    <mujoco><option timestep="0.004" tolerance="0" {option}/>
      <worldbody>
        <geom type="plane" size="5 5 1" euler="5 -8 0" {floor}/>
        <body name="hook" mocap="true" pos="0.3 0 0.3" euler="20 0 40">
          <body pos="0 0 -0.1"><joint name="swing" axis="0 1 1" damping="0.1"/>
            <geom type="capsule" size="0.04 0.1" pos="0 0 -0.1"/><site name="bob" pos="0 0 -0.2"/>
          </body>
        </body>
        <body name="trunk" pos="0 0 0.15"><freejoint/>
          <geom type="capsule" size="0.08 0.2" condim="4"/><site name="chest" size="0.2"/>
          <body name="limb" pos="0.2 0 0">
            <joint name="socket" type="ball" pos="-0.05 0 0" range="0 40"
              damping="0.2" stiffness="1"/>
            <geom size="0.07" condim="6" priority="1" friction="0.5 0.02 0.01"
              solref="-2000 -60"/>
            <body name="tip" pos="0.2 0 0" gravcomp="0.5">
              <joint name="reach" type="slide" axis="1 1 0" range="-0.1 0.1"
                margin="0.03" armature="0.1"/>
              <joint name="twist" pos="0 0.1 0" ref="20" range="-60 60" frictionloss="0.05"/>
              <geom type="capsule" size="0.05 0.1" condim="1" margin="0.01"
                solimp="0.8 0.9 0.02 0.3 3"/>
              <site name="pad" type="box" size="0.06 0.06 0.1" pos="0 0 0.05"/>
            </body>
          </body>
        </body>
      </worldbody>
      <tendon><fixed name="link" range="-0.3 0.3" stiffness="2">
        <joint joint="reach" coef="2"/><joint joint="twist" coef="0.5"/></fixed></tendon>
      <actuator>
        <motor joint="swing" gear="2"/>
        <general tendon="link" dyntype="filter" dynprm="0.05"/>
        <position joint="twist" kp="3" kv="0.1"/>
      </actuator>
      <sensor>
        <touch site="pad"/><touch site="chest" cutoff="50"/><accelerometer site="pad"/>
        <force site="pad"/><torque site="pad"/>
        <subtreelinvel body="limb"/><subtreeangmom body="trunk"/>
        <gyro site="bob"/><framepos objtype="site" objname="pad"/><tendonvel tendon="link"/>
      </sensor>{extra}
    </mujoco>"""


COUPLING = '<equality><joint joint1="swing" joint2="twist" polycoef="0 0.5 0.1 0 0"/></equality>'
NOSLIP = 'cone="elliptic" noslip_iterations="5" noslip_tolerance="0"'


def random_states(env, spread):
    def draw(key):
        joints, *keys = jax.random.split(key, 6)
        physics = random_joints(at_rest(compiled_task(env).backend), joints)
        sizes = {"qpos": spread, "qvel": 1, "ctrl": 1, "act": 1, "xfrc_applied": 1}
        for key, (name, size) in zip(keys, sizes.items(), strict=True):
            field = getattr(physics.named.data, name)
            physics = field.at[:].add(size * jax.random.normal(key, field.values.shape))
        return physics

    return jax.jit(jax.vmap(draw))(jax.random.split(jax.random.key(0), BATCH))


def errors_against_c(xml, operation, spread=0.05, **options):
    """The error of every carried field, by name, from each of many random states."""
    ours, theirs = (mjxctrl.Env(XmlTask(xml), backend=x, **options) for x in ("mjx", "mujoco"))
    states = random_states(theirs, spread)
    actual = quickly_compiled(operation)(
        states.replace(_backend=compiled_task(ours).backend, _private={})
    )
    expected = jax.jit(operation)(states)
    assert not actual.status.any()
    return {
        name: relative_error(getattr(actual.data, name), getattr(expected.data, name))
        for name in INPUTS + OUTPUTS
    }


def assert_small(errors, bound=1e-6):
    assert {name: x.max() for name, x in errors.items() if not x.max() < bound} == {}


@pytest.mark.parametrize(
    "xml",
    [
        pytest.param(creature(extra=COUPLING), id="pyramidal Euler"),
        pytest.param(creature(f'{NOSLIP} impratio="3" integrator="RK4"'), id="elliptic noslip RK4"),
        pytest.param(
            creature('integrator="implicitfast" impratio="2" fricmix="geometric"', 'condim="1"'),
            id="implicitfast",
        ),
    ],
)
def test_steps_match_c(xml, float64):
    assert_small(errors_against_c(xml, lambda physics: physics.step(2)))


def test_steps_and_a_closing_forward_match_c_with_pyramidal_noslip(float64):
    def operation(physics):
        return physics._absorb(physics._run(physics._backend.step, 2, None, True))

    assert_small(errors_against_c(creature('noslip_iterations="3"'), operation))


def test_noslip_gives_up_on_the_contacts_that_c_does(float64):
    """C's thresholds are absolute, so each condim has a mass past which it is left to slip."""
    balls = [
        f"""<body pos="{2 * i} {2 * j} 0.45"><freejoint/>
          <geom size="0.5" condim="{condim}" mass="{mass}" priority="1"/></body>"""
        for i, condim in enumerate((3, 4, 6))
        for j, mass in enumerate((1, 1e3, 1e6))
    ]
    xml = f"""<mujoco><option tolerance="0" {NOSLIP}/><worldbody>
      <geom type="plane" size="9 9 1"/>{"".join(balls)}
      <body pos="-2 0 0.45"><joint type="slide" axis="1 0 1"/><geom size="0.5"/></body>
    </worldbody></mujoco>"""
    assert_small(errors_against_c(xml, lambda physics: physics.forward(), spread=0.01))


def test_forward_matches_c_with_the_model_overridden(float64):
    def operation(physics):
        physics = physics.named.model.geom_size.at[2, 0].multiply(1.5)
        physics = physics.named.model.geom_pos.at[2].add(0.03)
        physics = physics.named.model.geom_friction.at[0, 0].set(1.7)
        physics = physics.named.model.body_mass.at["limb"].multiply(3.0)
        return physics.forward(actuation=False)

    assert_small(errors_against_c(creature(), operation))


def test_frames_that_nearly_coincide_are_one_as_in_c(float64):
    nearly = 'quat="1 4e-7 0 0"', 'quat="0.6 0.8 4e-7 0"'
    offsets = [f'pos="{x} 4e-7 0" {quat}' for x in (0, 0.1, 0.5) for quat in nearly]
    parts = "".join(f'<geom size="0.1" {x}/><site {x}/>' for x in offsets)
    xml = f"""<mujoco><option><flag contact="disable"/></option><worldbody>
      <body><freejoint/><inertial pos="0.1 0 0" quat="0.6 0.8 0 0" mass="1" diaginertia="2 3 4"/>
        {parts}
        <body><joint/><inertial {offsets[0]} mass="1" diaginertia="2 3 4"/></body>
      </body>
    </worldbody></mujoco>"""
    assert_small(errors_against_c(xml, lambda physics: physics.forward()), 1e-10)


def test_rangefinders_match_c(float64):
    shapes = ["sphere", "capsule", "ellipsoid", "cylinder", "box"]
    geoms = [
        f'<geom type="{x}" size="0.3 0.4 0.2" pos="{i / 2 - 1} 0.9 0.6" euler="20 40 0"/>'
        for i, x in enumerate(shapes)
    ]
    rng = np.random.default_rng(0)
    heights, axes = " ".join(map(str, rng.random(30))), rng.normal(size=(12, 3))
    sites = [f'<site name="{i}" zaxis="{x} {y} {z}"/>' for i, (x, y, z) in enumerate(axes)]
    xml = f"""<mujoco><option><flag contact="disable"/></option>
      <asset><hfield name="hills" nrow="5" ncol="6" size="1 0.8 0.3 0.1"
        elevation="{heights}"/></asset>
      <worldbody>{"".join(geoms)}<geom type="hfield" hfield="hills" pos="0.9 0 0" euler="0 -20 9"/>
        <geom type="plane" size="2 3 1" pos="0 0 -0.5"/><geom size="5" rgba="1 1 1 0"/>
        <body pos="-0.6 0 0.7"><freejoint/><geom size="0.1"/>{"".join(sites)}</body>
      </worldbody>
      <sensor>{"".join(f'<rangefinder site="{i}"/>' for i in range(12))}</sensor>
    </mujoco>"""
    assert_small(errors_against_c(xml, lambda physics: physics.forward(), spread=0.2))


@pytest.mark.sweep
def test_stock_mjx_is_the_same_physics(float64):
    xml = mjxctrl.load("cartpole/two_poles").task.build().to_xml()
    assert_small(errors_against_c(xml, lambda physics: physics.step(2), tuned=False))


@pytest.mark.parametrize("backend", ["mjx", "kernel"])
def test_a_full_contact_buffer_raises_a_flag(backend):
    xml = """<mujoco><worldbody><geom type="plane" size="1 1 1"/>
      <body pos="0 0 0.09"><joint type="slide"/>
        <geom type="capsule" size="0.1 0.3" zaxis="1 0 0"/></body>
    </worldbody></mujoco>"""
    env = mjxctrl.Env(XmlTask(xml), backend=backend, contact_slots=1)
    state, timestep = env.step(env.reset(jax.random.key(0))[0], np.zeros(0))
    assert state.physics.count_contacts() == 2
    assert (state.status, timestep.mid()) == (mjxctrl.Status.CONTACT_OVERFLOW, True)
