import mujoco
import numpy as np
import pytest
from dm_control import suite

import mjxctrl
from tests.parity import oracle


def numbers(struct):
    values = {name: getattr(struct, name) for name in dir(struct) if not name.startswith("_")}
    values.pop("signature", None)  # A hash of how the model was written down.
    values = {name: x for name, x in values.items() if "path" not in name and name != "nbuffer"}
    return {name: x for name, x in values.items() if isinstance(x, np.ndarray | int | float)}


def assert_same_model(ours, theirs):
    assert ours.names == theirs.names
    parts = [lambda m: m, lambda m: m.opt, lambda m: m.stat, lambda m: m.vis.headlight]
    for part in parts:
        expected = numbers(part(theirs))
        for field, values in numbers(part(ours)).items():
            if field.startswith("cam_"):
                np.testing.assert_allclose(values, expected[field], atol=1e-12, err_msg=field)
            else:
                np.testing.assert_array_equal(values, expected[field], err_msg=field)


@pytest.mark.parametrize("name", mjxctrl.names("suite"))
def test_model_and_specs_equal_dm_controls(name, float64):
    ours, theirs = mjxctrl.load(name, backend="mujoco"), oracle.load(name)
    assert_same_model(ours.task.build().compile(), theirs.physics.model.ptr)
    assert ours.control_timestep == theirs.control_timestep()
    assert (ours.episode_length or np.inf) == np.ceil(theirs._step_limit)
    assert ours.action_spec() == theirs.action_spec()
    assert list(ours.observation_spec().items()) == list(theirs.observation_spec().items())


def test_tags_are_dm_controls():
    for tag, tasks in {"benchmarking": suite.BENCHMARKING, "extra": suite.EXTRA}.items():
        assert set(mjxctrl.names(tag)) == {"/".join(task) for task in tasks}


def test_swimmer_with_any_number_of_links():
    ours = mjxctrl.load("swimmer/swimmer6", n_links=4).task.build().compile()
    assert_same_model(ours, suite.swimmer.swimmer(n_links=4).physics.model.ptr)


def test_cartpole_with_any_number_of_poles():
    xml, assets = suite.cartpole.get_model_and_assets(num_poles=5)
    ours = mjxctrl.load("cartpole/swingup", num_poles=5).task.build().compile()
    assert_same_model(ours, mujoco.MjModel.from_xml_string(xml.decode(), assets))
