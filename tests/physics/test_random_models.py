"""One step of random models against C, in float64."""

import mujoco
import numpy as np
import pytest

from mjxctrl.errors import UsageError
from mjxctrl.physics.backends.coverage import check_model
from tests.physics import against_c
from tests.physics.random_models import random_states, random_xml
from tests.support import take

MODELS, STATES, BOUND = 500, 24, 1e-6
QUICK = [(6, "numpy"), (12, "numpy"), (45, "numpy"), (207, "numpy"), (342, "numpy"), (2, "mjx")]
EVERY = [(x, "numpy") for x in range(MODELS)]
EVERY += [(x, backend) for x in range(12) for backend in ("mjx", "kernel")]


@pytest.fixture(autouse=True)
def without_cs_warnings():
    """It remarks on armature that spans two branches, and would write a log file."""
    mujoco.set_mju_user_warning(lambda _: None)
    yield
    mujoco.set_mju_user_warning(None)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("seed", "backend"),
    QUICK + [pytest.param(*x, marks=pytest.mark.sweep) for x in EVERY if x not in QUICK],
)
def test_every_field_matches_c_or_the_model_is_refused(seed, backend, float64):
    model = mujoco.MjModel.from_xml_string(random_xml(seed))
    if is_refused(model):
        pytest.skip("refused")
    states = list(random_states(model, seed, STATES))
    ours, theirs = (against_c.step(model, states, x) for x in (backend, "mujoco"))
    is_sound = theirs["status"] == 0  # C starts afresh where it diverges.
    is_bounded, is_bounded_in_c = (
        np.abs(np.hstack([x["qpos"], x["qvel"], x["qacc"]])).max(1) <= mujoco.mjMAXVAL
        for x in (ours, theirs)
    )
    # Under RK4, C checks the first stage alone, so a sound step may end beyond the bound.
    assert is_bounded.tolist() == (is_sound & is_bounded_in_c).tolist()
    ours, theirs = take((ours, theirs), is_sound)
    assert against_c.above(against_c.differences(model, ours, theirs), BOUND) == {}


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_few_are_refused():
    models = (mujoco.MjModel.from_xml_string(random_xml(seed)) for seed in range(MODELS))
    assert sum(map(is_refused, models)) < 0.03 * MODELS


def is_refused(model):
    try:
        check_model(model, tuned=True)
    except UsageError:
        return True
    return False
