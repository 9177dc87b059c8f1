"""Draws a second, grey copy of some geoms, in another pose. Nothing of it is simulated."""

from collections.abc import Collection, Sequence

import mujoco
import numpy as np

from mjxctrl.rendering.renderer import default_option

_GREY = 0.85, 0.85, 0.85, 0.6


def add_ghost(
    scene: mujoco.MjvScene,
    model: mujoco.MjModel,
    qpos: np.ndarray,
    geoms: Collection[int],
    offset: Sequence[float],
) -> None:
    data, first = mujoco.MjData(model), scene.ngeom
    data.qpos = qpos
    mujoco.mj_kinematics(model, data)
    moving = mujoco.mjtCatBit.mjCAT_DYNAMIC
    mujoco.mjv_addGeoms(model, data, default_option(), mujoco.MjvPerturb(), moving, scene)
    for geom in scene.geoms[first : scene.ngeom]:
        if geom.objtype == mujoco.mjtObj.mjOBJ_GEOM and geom.objid in geoms:
            geom.pos, geom.rgba, geom.matid = geom.pos + offset, _GREY, -1
        else:
            geom.type = mujoco.mjtGeom.mjGEOM_NONE
