import importlib.util

import jax
import pytest

import mjxctrl
from mjxctrl.composer.environment import compiled_task
from mjxctrl.physics.physics import at_rest
from tests.support import XmlTask


def model(option="", joint="", geom="", extra=""):
    return XmlTask(f"""<mujoco><option {option}/><worldbody><site name="eye"/>
      <body name="arm"><joint name="pin" {joint}/>
        <geom name="bob" size="0.1" pos="1 0 0" {geom}/></body>
    </worldbody>{extra}</mujoco>""")


def actuator(attributes):
    return f'<actuator><general name="drive" joint="pin" {attributes}/></actuator>'


@pytest.mark.parametrize(
    ("task", "message"),
    [
        (model(joint='stiffness="1 2"'), "Joint 'pin' has polynomial stiffness"),
        (model(joint='damping="1 2"'), "Joint 'pin' has polynomial damping"),
        (model('density="1"', geom='fluidshape="ellipsoid"'), "Geom 'bob' has the ellipsoid fluid"),
        (
            model(extra='<equality><weld body1="arm"/></equality>'),
            "Equality 0 has a connect or weld",
        ),
        (model(geom='adhesion="1"'), "Geom 'bob' has adhesion"),
        (model('integrator="implicit"'), "The model has the implicit integrator"),
        (
            model(extra=actuator('dyntype="filter" actearly="true"')),
            "Actuator 'drive' has actearly",
        ),
    ],
)
def test_a_feature_that_stock_mjx_would_ignore_is_refused_by_name(task, message):
    with pytest.raises(ValueError, match=f"(?s){message}.*tuned=True"):
        mjxctrl.Env(task, tuned=False)
    assert mjxctrl.Env(task).backend == "mjx"


@pytest.mark.parametrize("tuned", [True, False])
@pytest.mark.parametrize(
    ("task", "message"),
    [
        (model(extra='<option><flag override="enable"/></option>'), "the override flag"),
        (model(extra=actuator('gaintype="user"')), "Actuator 'drive' has the type mjGAIN_USER"),
        (model(extra='<sensor><clock delay="0.01" nsample="9"/></sensor>'), "Sensor 0 has a delay"),
    ],
)
def test_a_feature_that_the_engine_lacks_is_refused_by_name(task, message, tuned):
    with pytest.raises(ValueError, match=f'(?s){message}.*use backend="mujoco"'):
        mjxctrl.Env(task, tuned=tuned)
    state, _ = mjxctrl.Env(task, backend="mujoco").reset(jax.random.key(0))
    assert state.physics.model.nv == 1


@pytest.mark.parametrize(
    ("task", "message"),
    [("quadruped/escape", "Geom 'terrain'.*rangefinder"), ("dog/run", "noslip"), ("fish/swim", "")],
)
def test_stock_mjx_refuses_what_only_the_tuned_stages_do(task, message):
    with pytest.raises(ValueError, match=f"(?s){message}.*tuned=True"):
        mjxctrl.load(task, tuned=False)


def test_without_the_assets_the_error_gives_the_command(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda _: None)
    with pytest.raises(ValueError, match="pip install --no-deps"):
        mjxctrl.load("dog/run")


@pytest.mark.parametrize("option", ['iterations="4"', 'ls_iterations="4"'])
def test_a_solver_that_c_would_stop_early_is_warned_of(option):
    with pytest.warns(UserWarning, match="iterations=4.*always converges") as caught:
        mjxctrl.Env(model(option))
    assert caught[0].filename == __file__


@pytest.mark.sweep
@pytest.mark.parametrize(("multiccd", "points"), [("enable", 2), ("disable", 1)])
def test_a_capsule_on_terrain_follows_the_multiccd_flag(multiccd, points):
    task = XmlTask(f"""<mujoco><option><flag multiccd="{multiccd}"/></option>
      <asset><hfield name="flat" nrow="2" ncol="2" size="2 2 1 1"/></asset>
      <worldbody><geom type="hfield" hfield="flat"/><body pos="1 -1 0.09"><freejoint/>
        <geom type="capsule" size="0.1 0.2" zaxis="1 0 0.01"/></body>
      </worldbody></mujoco>""")
    with pytest.warns(UserWarning, match="one is a heightfield"):
        envs = [mjxctrl.Env(task, backend=backend) for backend in ("mjx", "mujoco")]
    assert [at_rest(compiled_task(env).backend).count_contacts() for env in envs] == [
        points,
        points,
    ]
