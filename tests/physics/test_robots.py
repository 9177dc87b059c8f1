"""Real robots against a converged C, in float64."""

import numpy as np
import pytest

from tests.physics import against_c, corpus

pytestmark = [pytest.mark.sweep, pytest.mark.filterwarnings("ignore::UserWarning")]


def share_that_matches(name):
    model = corpus.converged(name)
    states, options = list(corpus.moments(model, 40)), {"extra_fields": (), "slots": 128}
    ours, theirs = (against_c.step(model, states, x, **options) for x in ("numpy", "mujoco"))
    return np.mean(np.max([*against_c.differences(model, ours, theirs).values()], 0) < 1e-6)


def test_the_robots_are_installed():
    assert len(corpus.scenes()) >= 80


@pytest.mark.parametrize("scene", corpus.scenes())
def test_a_step_matches_c_in_most_states(scene, float64):
    assert share_that_matches(scene) >= 0.95
