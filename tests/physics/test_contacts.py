import jax
import numpy as np
import pytest

import mjxctrl
from mjxctrl.composer.environment import compiled_task
from mjxctrl.physics.physics import at_rest
from tests.support import XmlTask, stack

GHOSTS = """
<mujoco>
  <worldbody>
    <geom name="floor" type="plane" size="5 5 1"/>
    <geom name="low" size=".3" pos="0 0 .3" margin="-.6" gap=".6"/>
    <geom name="high" size=".3" pos="0 0 2" margin="-.6" gap=".6"/>
    <body><joint type="slide" axis="0 0 1"/><geom name="ball" size=".1" pos=".1 0 0"/></body>
  </worldbody>
</mujoco>"""
PAIRS = [("ball", "floor"), ("low", "ball"), ("high", None), (["low", "high"], "floor")]


def resting(xml, **options):
    return at_rest(compiled_task(mjxctrl.Env(XmlTask(xml), **options)).backend)


@pytest.mark.parametrize(
    "options",
    [
        {"backend": "mujoco"},
        {"backend": "mjx"},
        {"backend": "kernel"},
        {"backend": "mjx", "tuned": False},
        pytest.param({"backend": "warp"}, marks=pytest.mark.sweep),
    ],
    ids=str,
)
def test_contacts_in_the_gap_count_only_if_asked_for(options):
    rest = resting(GHOSTS, **options)
    batch = stack([rest.named.data.qpos.at[0].set(z) for z in (0.05, 0.6, 1.2, 1.7)])

    @jax.jit
    def ask(physics):
        return physics.touching_each(PAIRS), physics.touching_each(PAIRS, in_gap=True)

    acting, listed = np.array(ask(batch), int).tolist()
    assert acting == [[1, 0, 0, 0], [0, 0, 0, 0], [0, 0, 0, 0], [0, 0, 0, 0]]
    assert listed == [[1, 1, 0, 0], [0, 1, 0, 0], [0, 0, 0, 0], [0, 0, 1, 0]]
    assert batch.touching_each([]).shape == (4, 0)


def test_ids_and_flags_for_a_tasks_own_use():
    env = mjxctrl.load("pendulum/swingup", backend="mujoco")
    physics = env.reset(jax.random.key(0))[0].physics
    pole = physics.mj_model.geom("pole").id
    assert physics.ids("geom", ["pole", 0]) == (pole, 0)
    assert physics.ids("joint") == (0,)
    with pytest.raises(ValueError, match=r"kind of element 'goem'.*geom"):
        physics.ids("goem")
    flag = mjxctrl.Status.NOT_SETTLED
    assert (physics.flag(flag).status, physics.flag(flag, where=False).status) == (flag, 0)
