import inspect
import re

import mujoco
import pytest

from mjxctrl import mjcf
from mjxctrl.errors import UsageError
from tests.mjcf.support import JOINT


def next_line():
    return re.escape(f"{__file__}:{inspect.currentframe().f_back.f_lineno + 1}")


def test_an_error_names_the_line_that_made_the_element():
    arena, child = mjcf.Model(), mjcf.Model("child")
    with mjcf.debug():
        line = next_line()
        geom = child.worldbody.add_body().add_geom()
    arena.attach(child)
    with pytest.raises(UsageError, match=f"{line}$"):
        arena.compile()

    geom.size[0] = 1
    with mjcf.debug():
        line = next_line()
        child.add_actuator(trntype=JOINT, target="hip")
    with pytest.raises(UsageError, match=line):
        arena.compile()


def test_an_attachment_body_has_the_line_of_attach():
    arena = mjcf.Model()
    with mjcf.debug():
        line = next_line()
        arena.attach(mjcf.Model("massless"), freejoint=True)
    with pytest.raises(UsageError, match=f"(?s)mass.*{line}"):
        arena.compile()


def test_an_error_outside_debug_mode_says_how_to_turn_it_on():
    model = mjcf.Model()
    model.worldbody.add_geom()
    with pytest.raises(UsageError, match=r"(?s)size.*mjcf\.debug\(\)"):
        model.compile()


def test_nothing_stays_patched():
    classes = (mujoco.MjSpec, mujoco.MjsBody, mujoco.MjsFrame)
    before = [dict(vars(one)) for one in classes]
    with pytest.raises(KeyError), mjcf.debug(), mjcf.debug():
        raise KeyError
    assert [dict(vars(one)) for one in classes] == before
    assert mjcf.Model().worldbody.add_geom().info == ""
