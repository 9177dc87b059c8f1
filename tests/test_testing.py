import itertools

import jax.numpy as jnp
import numpy as np
import pytest

from mjxctrl.testing import check_task
from tests.composer.scenes import CART, Show, entity
from tests.slider import Slide


def cart(**methods):
    return Show(entity(CART), **{"observe": lambda physics: {"x": physics.data.qpos}} | methods)


def test_a_sound_task_passes():
    check_task(Slide(), control_timestep=0.1, time_limit=0.5)


def keeps_an_attribute():
    def after_step(physics, key):
        task.last = physics.data.qpos
        return physics

    task = cart(after_step=after_step)
    return task


def draws_from_numpy():
    numbers = itertools.count()
    return cart(initialize=lambda physics, key: physics.named.data.qpos.at[0].set(next(numbers)))


@pytest.mark.parametrize(
    ("task", "message"),
    [
        (cart(observe=lambda physics: {}), "no observations"),
        (cart(observe=lambda physics: {"x": jnp.log(physics.data.qpos)}), "'x' is not finite"),
        (cart(reward=lambda physics: physics.data.time * np.inf), "step 1, the reward"),
        (cart(initialize=lambda x, key: x.named.data.qvel.at[0].set(1e11)), "DIVERGED"),
        (keeps_an_attribute(), r"remember\(\)"),
        (draws_from_numpy(), "only from the key"),
    ],
)
def test_a_broken_promise_is_named(task, message):
    with pytest.raises(AssertionError, match=message):
        check_task(task, envs=2, steps=2)
