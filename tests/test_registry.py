import pytest

import mjxctrl


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("walker/wlak", {}, "Did you mean 'walker/walk'"),
        ("Walker-Walk", {}, "Did you mean 'walker/walk'"),
        ("walker/walk", {"backend": "mujocco"}, "Did you mean 'mujoco'"),
        ("walker/walk", {"time_limt": 1}, "Did you mean 'time_limit'"),
        ("cartpole/swingup", {"num_pole": 2}, "Did you mean 'num_poles'"),
        ("cartpole/swingup", {"num_poles": 0}, "from 1 to 100"),
        ("walker/walk", {"control_timestep": 0.026}, "such as 0.025 or 0.0275"),
        ("walker/walk", {"control_timestep": 0.0}, "multiple of the physics timestep"),
        ("walker/walk", {"time_limit": 0}, "positive"),
        ("walker/walk", {"contact_slots": 0}, "1 or more"),
    ],
)
def test_bad_arguments_name_the_fix(name, options, message):
    with pytest.raises(ValueError, match=message):
        mjxctrl.load(name, **options)


def test_tags():
    assert "walker/walk" in mjxctrl.names("benchmarking")
    assert (
        sum(map(mjxctrl.names, ["suite", "locomotion", "soccer", "manipulation"]), ())
        == mjxctrl.names()
    )
    with pytest.raises(ValueError, match="Did you mean 'benchmarking'"):
        mjxctrl.names("benchmark")


@pytest.mark.parametrize("steps", [1, 3, 7, 29])
def test_a_time_limit_of_whole_steps_is_not_rounded_up(steps):
    assert mjxctrl.load("walker/walk", time_limit=steps * 0.025).episode_length == steps
