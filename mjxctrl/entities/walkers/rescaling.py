"""Makes a model larger or heavier."""

import mujoco
import numpy as np


def resize(spec: mujoco.MjSpec, position_factor: float, size_factor: float) -> None:
    """As in dm_control, a site that has its default class's size keeps it."""
    for element in (*spec.bodies, *spec.frames, *spec.joints, *spec.cameras, *spec.lights):
        element.pos *= position_factor
    for body in spec.bodies:
        body.ipos *= position_factor
    for shape in (*spec.geoms, *spec.sites):
        ends = shape.fromto.reshape(2, 3)
        middle = ends.mean(0)
        if not np.isnan(middle).any():
            shape.fromto = (position_factor * middle + size_factor * (ends - middle)).ravel()
        shape.pos *= position_factor
        if isinstance(shape, mujoco.MjsGeom) or (shape.size != shape.classname.site.size).any():
            shape.size *= size_factor


def set_mass(spec: mujoco.MjSpec, root: str, mass: float) -> None:
    """Scales all masses and densities, until the body `root` and those on it weigh so much."""
    weighed = spec.copy()
    weighed.compiler.boundmass = 0
    factor = mass / weighed.compile().body(root).subtreemass.item()
    for body in spec.bodies:
        body.mass *= factor
    for geom in spec.geoms:
        geom.mass *= factor
        geom.density *= factor
