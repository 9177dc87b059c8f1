import numpy as np
import pytest

import mjxctrl
from tests.parity import oracle
from tests.support import batched, quick_only


@pytest.mark.parametrize("name", quick_only(mjxctrl.names("suite"), ["hopper/hop"]))
def test_random_episodes_raise_no_flag_and_return_what_dm_controls_do(name):
    ours, theirs, rng = batched(name, "mjx"), oracle.load(name), np.random.default_rng(0)
    states, _ = ours.reset(seed=0)
    a = 0
    for _ in range(1000):
        states, timesteps = ours.step(states, ours.actions(rng))
        a += np.asarray(timesteps.reward, float)
    assert not states.status.any()

    def episode():
        theirs.reset()
        return sum(theirs.step(oracle.random_action(theirs, rng)).reward for _ in range(1000))

    b = np.array([episode() for _ in range(ours.count // 4)])
    # Sparse rewards are rare events, which the smaller sample may lack: so, the pooled spread.
    standard_error = np.append(a, b).std() * np.sqrt(1 / len(a) + 1 / len(b))
    assert abs(a.mean() - b.mean()) <= 4 * standard_error + 1e-6
