"""Unlike environments are told apart, and like ones are not."""

import dataclasses
import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mjxctrl
from mjxctrl import locomotion, variations, wrappers
from mjxctrl.agents.storage import curves, metrics, runs
from mjxctrl.agents.storage.identity import identify
from mjxctrl.agents.training import planning
from tests.slider import SLIDER, Slide, slider

load = functools.partial(mjxctrl.load, backend="mujoco")


class Weighted(Slide):
    def __init__(self, weight):
        super().__init__()
        self.weight = weight


class Shaped(mjxctrl.Task):
    build, xml, observe = Slide.build, SLIDER, Slide.observe

    def __init__(self, shaping):
        self._shaping = shaping

    def reward(self, physics):
        return self._shaping(physics.data.qpos[0])


@dataclasses.dataclass(frozen=True)
class Far(Slide):
    distance: float = 1.0


def scaled(gain):
    return lambda x: gain * x


def varied(variation, key="body_mass"):
    return load("cartpole/swingup", vary={key: variation})


def corridor(gap):
    arena = locomotion.GapsCorridor(gap_length=gap)
    return mjxctrl.Env(locomotion.RunThroughCorridor(locomotion.Ant(), arena), backend="mujoco")


ENVIRONMENTS = [
    lambda: load("cartpole/swingup"),
    lambda: load("cartpole/swingup", time_limit=3),
    lambda: load("cartpole/swingup", time_limit=np.inf),
    lambda: wrappers.ActionScale(load("cartpole/swingup")),
    lambda: wrappers.ActionScale(load("cartpole/balance")),
    lambda: wrappers.ActionScale(load("cartpole/swingup"), maximum=np.array([2.0])),
    lambda: wrappers.ActionNoise(load("cartpole/swingup")),
    lambda: wrappers.ActionNoise(load("cartpole/swingup"), 0.5),
    lambda: wrappers.ActionRepeat(load("cartpole/swingup"), 2),
    lambda: wrappers.ActionRepeat(wrappers.ActionNoise(load("cartpole/swingup")), 2),
    lambda: wrappers.ActionNoise(wrappers.ActionRepeat(load("cartpole/swingup"), 2)),
    lambda: varied(variations.Uniform(1, 2)),
    lambda: varied(variations.Uniform(1, 3)),
    lambda: varied(variations.Uniform(1, 2), ("body_mass", "cart")),
    lambda: varied(variations.Uniform(1, 2) + 2),
    lambda: varied(variations.Uniform(1, 2) * 2),
    lambda: varied(variations.Apply(jnp.exp, variations.Normal())),
    lambda: slider(),
    lambda: slider(time_limit=3),
    lambda: slider(task=Slide(SLIDER.replace('mass="1"', 'mass="2"'))),
    lambda: slider(task=Far()),
    lambda: slider(task=Far(distance=2)),
    lambda: slider(task=Weighted(1)),
    lambda: slider(task=Weighted(2)),
    lambda: slider(task=Shaped(scaled(1))),
    lambda: slider(task=Shaped(scaled(2))),
    *(lambda f=f: slider(task=Shaped(f)) for f in (lambda x: x + 1, lambda x: x - 1)),
    lambda: load("cartpole/swingup", sparse=True),
    lambda: slider(task=Far(distance=jnp.ones(3, jnp.bfloat16))),
    *(lambda i=i: slider(task=Far(distance=jax.random.key(i))) for i in range(2)),
    lambda: corridor(variations.Uniform(0.5, 1)),
    lambda: corridor(variations.Uniform(0.6, 1)),
]


def configure(env, stored=None):
    return planning.configure(env, stored, None, None, {}, None, None)


def store(config, folder):
    folder.mkdir()
    runs.write_config(folder, config)
    metrics.write(folder, [{"steps": 0, "seconds": 0, "return": 0}])
    return runs.read_config(folder)


def count_curves(folder):
    panels = curves.gather([folder])
    groups = [x for title, panel in panels.items() if "mean" not in title for x in panel.values()]
    return [len(seeds) for (seeds,) in groups]


def test_each_environment_resumes_and_pools_with_itself_alone(tmp_path):
    stored = [store(configure(x()), tmp_path / f"{i}") for i, x in enumerate(ENVIRONMENTS)]
    for i, make in enumerate(ENVIRONMENTS):
        store(dataclasses.replace(configure(make(), stored[i]), seed=1), tmp_path / f"{i} again")
    for a, b in itertools.permutations(stored, 2):
        with pytest.raises(ValueError, match="The run to resume has"):
            planning._check_same(a, b)
    assert count_curves(tmp_path) == [2] * len(ENVIRONMENTS)


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (3, 4, "task 'cartpole/swingup', not 'cartpole/balance'"),
        (3, 0, "env 'ActionScale', not unset"),
        (11, 12, "env.vary.body_mass.high 2, not 3"),
        (17, 19, "env.model.body '#"),
        (20, 21, "env.task.distance 1.0, not 2"),
    ],
)
def test_a_refusal_says_what_differs(first, second, message):
    with pytest.raises(ValueError, match=message):
        configure(ENVIRONMENTS[second](), configure(ENVIRONMENTS[first]()))


def test_runs_that_differ_in_precision_or_are_of_unknown_environments_are_not_pooled(tmp_path):
    known = configure(load("cartpole/swingup"))
    unknown = dataclasses.replace(known, task=None, task_options={}, environment=None)
    for i, x in enumerate(
        [known, dataclasses.replace(known, precision="float64"), unknown, unknown]
    ):
        store(x, tmp_path / f"{i}")
    assert count_curves(tmp_path) == [1] * 4


SCRIPT = """
from tests.slider import Slide
import argparse
GAIN, GOAL, CONFIG = 2, [0.0, 1.0], {"power": 4, "seed": 0}
args = argparse.Namespace(shift=5, out="here")
def helper(x):
    return (x + 1 - GOAL[1]) ** CONFIG["power"] + args.shift
class Mine(Slide):
    def reward(self, physics):
        return GAIN * helper(physics.data.qpos[0])
"""


@pytest.mark.parametrize(
    ("old", "new", "is_same"),
    [
        ("physics):\n", 'physics):\n        """Why."""\n\n        # How.\n', True),
        ("GAIN * helper", "GAIN   *   helper", True),
        ("GAIN * helper", "GAIN / helper", False),
        ("= 2,", "= 3,", False),
        ("1.0]", "1.5]", False),
        ('"power": 4', '"power": 2', False),
        ("shift=5", "shift=6", False),
        ('"seed": 0', '"seed": 1', True),
        ("here", "there", True),
        ("x + 1", "x - 1", False),
    ],
)
def test_an_edit_to_a_task_counts_unless_it_is_of_comments_or_layout(old, new, is_same, tmp_path):
    def identity(text, module):
        (path := tmp_path / f"{module}.py").write_text(text)
        names = {"__name__": module}
        exec(compile(text, path, "exec"), names)
        return identify(slider(task=names["Mine"]()))

    assert old in SCRIPT
    assert (identity(SCRIPT, "first") == identity(SCRIPT.replace(old, new), "second")) == is_same


def test_a_label_names_the_cause_and_not_its_effects(tmp_path):
    for poles in (1, 2):
        store(configure(load("cartpole/swingup", num_poles=poles)), tmp_path / f"{poles}")
    assert list(curves.gather([tmp_path])["cartpole/swingup"]) == [
        "DSAC num_poles=1",
        "DSAC num_poles=2",
    ]


def test_numpys_numbers_are_stored_as_pythons(tmp_path):
    def make(whole, real, switch):
        pixels = mjxctrl.Pixels(whole(0), whole(8), whole(8), features=switch(True))
        options = {"num_poles": whole(2), "time_limit": real(0.5), "contact_slots": whole(4)}
        env = load("cartpole/swingup", pixels=pixels, sparse=switch(True), **options)
        env = wrappers.FrameStack(wrappers.ActionRepeat(env, whole(2)), whole(3))
        return planning.configure(env, None, None, None, {}, whole(1), whole(10))

    stored = store(make(np.int64, np.float32, np.bool_), tmp_path / "numpy")
    assert stored == store(make(int, float, bool), tmp_path / "python")
    assert stored.environment == {}
