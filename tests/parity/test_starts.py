import jax
import numpy as np
import pytest
from scipy import stats

import mjxctrl
from mjxctrl.composer.environment import compiled_task
from tests.parity import oracle
from tests.support import batched, every_task, flatten


def thin(values):
    """A terrain is sampled here and there."""
    return values[..., :: 1 + values.shape[-1] // 500]


@pytest.mark.parametrize(
    ("name", "backend"),
    every_task("mujoco", slow=["quadruped/escape"]) + every_task("mjx") + every_task("kernel"),
)
def test_start_distribution_is_dm_controls(name, backend):
    """Kolmogorov-Smirnov on each number of the state, the drawn model and the observation."""
    ours, theirs = batched(name, backend), oracle.load(name)
    fields = sorted(
        compiled_task(ours.env).episode_fields - {"geom_rbound"}
    )  # dm_control leaves that stale.

    def our_starts(seed):
        states, timesteps = ours.reset(seed)
        assert not states.status.any()
        data, model = states.physics.data, states.physics.named.model
        drawn = [data.qpos, data.qvel, data.act, *(getattr(model, x).values for x in fields)]
        return np.hstack([*(thin(flatten({0: x})) for x in drawn), flatten(timesteps.observation)])

    def their_start():
        observation = theirs.reset().observation
        data, model = theirs.physics.data, theirs.physics.model
        drawn = [data.qpos, data.qvel, data.act, *(getattr(model, x) for x in fields)]
        return np.hstack([thin(np.ravel(x)) for x in (*drawn, *observation.values())])

    a = np.vstack([our_starts(seed) for seed in range(512 // ours.count)])
    b = np.array([their_start() for _ in range(512)])
    # The jitter hides float32's rounding of values that many starts share.
    rng = np.random.default_rng(0)
    a, b = (x + 1e-3 * (1 + np.abs(x)) * rng.normal(size=x.shape) for x in (a, b))
    p_values = stats.ks_2samp(a, b, method="asymp").pvalue
    assert p_values.min() > 1e-3 / len(p_values), f"number {p_values.argmin()} differs"


def test_cheetah_settles_exactly_as_in_dm_control(float64, monkeypatch):
    theirs = oracle.load("cheetah/run", seed=3)
    low, high = theirs.physics.model.jnt_range[3:].T
    angles = np.random.RandomState(3).uniform(low, high)
    monkeypatch.setattr(jax.random, "uniform", lambda *_: angles)
    _, first = mjxctrl.load("cheetah/run", backend="mujoco").reset(jax.random.key(0))
    for key, expected in theirs.reset().observation.items():
        np.testing.assert_allclose(first.observation[key], expected, atol=1e-9)
