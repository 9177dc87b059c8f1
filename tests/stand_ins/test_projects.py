"""Public projects' loaders, and the locomotion loaders."""

import numpy as np
import pytest
from dm_control.locomotion.examples import basic_cmu_2019, basic_rodent_2020

from mjxctrl import locomotion, registry
from mjxctrl.locomotion import soccer
from tests.support import quick_only
from tests.test_package import python

CASES = [
    "drq_v2/quadruped/walk dreamer_v3/ball_in_cup/catch td_mpc2/walker/run dmc2gym/finger/spin",
    "drq_v2/reach/duplo dreamer_v3/manip/reach_site dreamer_v3/locom/rodent_maze_forage",
    "td_mpc2/dog/run dreamer_v3/quadruped/run",
]
EXAMPLES = [
    (module, name)
    for module in (basic_cmu_2019, basic_rodent_2020)
    for name in vars(module)
    if name.startswith(("cmu_humanoid_", "rodent_"))
]


@pytest.mark.parametrize("cases", quick_only(CASES, CASES[:1]))
def test_the_projects_loaders_run_without_dm_controls_code(cases):
    python("-m", "tests.stand_ins.projects", *cases.split())


@pytest.mark.parametrize(
    ("module", "example"),
    [
        pytest.param(*x, id=x[1], marks=() if "go_to" in x[1] else pytest.mark.sweep)
        for x in EXAMPLES
    ],
)
def test_an_example_has_dm_controls_specs_and_cameras(module, example, request):
    random = np.random.RandomState(0)
    ours = getattr(getattr(locomotion.examples, module.__name__.split(".")[-1]), example)(random)
    theirs = getattr(module, example)(np.random.RandomState(0))
    request.addfinalizer(theirs.close)
    theirs.reset()
    assert ours.random_state is random
    assert ours.observation_spec() == theirs.observation_spec()
    assert ours.action_spec() == theirs.action_spec()
    a, b = (x.physics.named.model.cam_pos.axes.row.names for x in (ours, theirs))
    assert a == b


def test_soccer_takes_dm_controls_arguments():
    env = soccer.load(1, 0.05, 3, enable_field_box=True)
    assert isinstance(env.task, type(registry.task("soccer/boxhead")))
    actions = [x.generate_value() for x in env.action_spec()]
    steps = [env.reset(), env.step(actions), env.step(actions)]
    assert ([x.last() for x in steps], len(steps[-1].reward)) == ([False, False, True], 2)
    assert soccer.load(1, walker_type=soccer.WalkerType.ANT).action_spec()[0].shape == (8,)
    with pytest.raises(ValueError, match=r"WalkerType\.ANT"):
        soccer.load(1, walker_type="ant")
