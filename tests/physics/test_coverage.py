import importlib.util

import jax
import pytest

import mjxctrl
from tests.support import XmlTask


def model(option="", joint="", geom="", extra=""):
    return XmlTask(f"""<mujoco><option {option}/><worldbody><site name="eye"/>
      <body name="arm"><joint name="pin" {joint}/>
        <geom name="bob" size="0.1" pos="1 0 0" {geom}/></body>
    </worldbody>{extra}</mujoco>""")


def actuator(attributes):
    return f'<actuator><general name="drive" joint="pin" {attributes}/></actuator>'


@pytest.mark.parametrize("tuned", [True, False])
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
        (model(extra='<option><flag override="enable"/></option>'), "the override flag"),
        (
            model(extra=actuator('dyntype="filter" actearly="true"')),
            "Actuator 'drive' has actearly",
        ),
        (model(extra=actuator('gaintype="user"')), "Actuator 'drive' has the type mjGAIN_USER"),
        (model(extra='<sensor><clock delay="0.01" nsample="9"/></sensor>'), "Sensor 0 has a delay"),
    ],
)
def test_a_feature_that_mjx_would_ignore_is_refused_by_name(task, message, tuned):
    with pytest.raises(ValueError, match=f'{message}.*backend="mujoco"'):
        mjxctrl.Env(task, tuned=tuned)
    state, _ = mjxctrl.Env(task, backend="mujoco").reset(jax.random.key(0))
    assert state.physics.model.nv == 1


@pytest.mark.parametrize(
    ("task", "message"),
    [("quadruped/escape", "Geom 'terrain'.*rangefinder"), ("dog/run", "noslip"), ("fish/swim", "")],
)
def test_stock_mjx_refuses_what_only_the_tuned_stages_do(task, message):
    with pytest.raises(ValueError, match=f"{message}.*tuned=True"):
        mjxctrl.load(task, tuned=False)


def test_without_the_assets_the_error_gives_the_command(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda _: None)
    with pytest.raises(ValueError, match=r"pip install '\.\[assets\]'"):
        mjxctrl.load("dog/run")


def test_flat_faces_that_will_touch_at_one_point_are_warned_of():
    table = '<worldbody><geom name="table" type="cylinder" size="1 1"/></worldbody>'
    task = XmlTask(model(extra=table).xml.replace('size="0.1"', 'type="box" size="1 1 1"'))
    with pytest.warns(UserWarning, match="'table' and 'bob' touch at one point"):
        mjxctrl.Env(task)
