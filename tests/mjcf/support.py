"""Small models, and a comparison of compiled ones."""

import re

import mujoco
import numpy as np

from mjxctrl import mjcf
from mjxctrl.mjcf import elements

JOINT = mujoco.mjtTrn.mjTRN_JOINT

LEG = """<mujoco model="leg">
  <default><joint damping="2"/><default class="soft"><geom solref="0.05 1"/></default></default>
  <asset><material name="skin" rgba="1 0 0 1"/></asset>
  <worldbody>
    <geom name="socket" size="0.05"/>
    <body name="thigh" pos="0.1 0 0" euler="0 20 0">
      <joint name="hip" axis="0 1 0" range="-30 60" ref="10"/>
      <geom name="bone" class="soft" type="capsule" size="0.03" fromto="0 0 0 0.3 0 0"
            material="skin"/>
      <site name="tip" pos="0.3 0 0" euler="10 0 30"/>
    </body>
  </worldbody>
  <actuator><position name="servo" joint="hip" kp="7"/></actuator>
  <sensor><jointpos name="angle" joint="hip"/></sensor>
</mujoco>"""

BALL = """<mujoco model="ball">
  <worldbody>
    <geom name="stand" size="0.1"/>
    <body name="ball" pos="1 0 0"><freejoint name="root"/><geom name="ball" size="0.1"/></body>
  </worldbody>
  <keyframe><key name="thrown" qpos="2 0 0 1 0 0 0" qvel="1 0 0 0 0 5"/></keyframe>
</mujoco>"""

MESHED = """<mujoco model="rock">
  <compiler meshdir="meshes"/>
  <asset><mesh name="rock" file="rock.obj"/></asset>
  <worldbody><body name="rock"><geom type="mesh" mesh="rock"/></body></worldbody>
</mujoco>"""


def leg():
    return mjcf.from_string(LEG)


def tetrahedron(edge):
    """An OBJ file of volume edge³/6."""
    corners = f"v 0 0 0\nv {edge} 0 0\nv 0 {edge} 0\nv 0 0 {edge}\n"
    return (corners + "f 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n").encode()


def names(compiled, kind):
    objtype, found = elements.KINDS[kind].objtype, []
    while (name := mujoco.mj_id2name(compiled, objtype, len(found))) is not None:
        found.append(name)
    return found


def assert_same_parameters(ours, theirs, tolerance=0.0):
    """Compares every array but the offsets and sizes of names and paths."""
    for field in dir(ours):
        value = getattr(ours, field)
        if isinstance(value, np.ndarray) and not re.search("name|path|^_sizes", field):
            np.testing.assert_allclose(
                value, getattr(theirs, field), rtol=tolerance, atol=tolerance, err_msg=field
            )
    assert ours.opt == theirs.opt
