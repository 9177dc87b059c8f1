"""The geoms that tendons wrap around, and the sites that say on which side."""

from typing import NamedTuple

import mujoco
import numpy as np

_WRAP = mujoco.mjtWrap


class SideSites(NamedTuple):
    wraps: np.ndarray  # Places among the results of `wraps_inside`.
    tendons: np.ndarray
    geoms: np.ndarray
    sites: np.ndarray


def wraps_inside(model: mujoco.MjModel) -> np.ndarray:
    """For each wrap, whether its side site is inside the geom in the reference pose."""
    data, (_, geoms, sites) = mujoco.MjData(model), _wraps(model)
    mujoco.mj_kinematics(model, data)
    distance = np.linalg.norm(data.site_xpos[sites] - data.geom_xpos[geoms], axis=1)
    return (sites >= 0) & (distance < model.geom_size[geoms, 0])


def moving_side_sites(model: mujoco.MjModel) -> list[SideSites]:
    """Those that may enter or leave their geoms: each tendon's first, then each one's second..."""
    ids, geoms, sites = _wraps(model)
    weld = model.body_weldid
    (wraps,) = np.nonzero(
        (sites >= 0) & (weld[model.site_bodyid[sites]] != weld[model.geom_bodyid[geoms]])
    )
    tendons = np.searchsorted(model.tendon_adr, ids[wraps], "right") - 1
    ranks = np.arange(len(wraps)) - np.searchsorted(tendons, tendons)
    every = SideSites(wraps, tendons, geoms[wraps], sites[wraps])
    return [SideSites(*(x[ranks == rank] for x in every)) for rank in np.unique(ranks)]


def _wraps(model: mujoco.MjModel) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Their ids, their geoms, and their side sites or -1."""
    has_side = np.isin(model.wrap_type, [int(_WRAP.mjWRAP_SPHERE), int(_WRAP.mjWRAP_CYLINDER)])
    ids = np.flatnonzero(has_side | (model.wrap_type == int(_WRAP.mjWRAP_SPOOL)))
    return ids, model.wrap_objid[ids], np.where(has_side, model.wrap_prm, -1)[ids].astype(int)
