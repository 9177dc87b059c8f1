"""Things to pick up."""

from collections.abc import Sequence

import jax
import mujoco
import numpy as np

from mjxctrl import mjcf
from mjxctrl.composer.entity import Entity
from mjxctrl.composer.observation.observable import Observable
from mjxctrl.entities import parts
from mjxctrl.errors import UsageError, check_positive, unknown
from mjxctrl.physics.physics import Physics

_SENSORS = {
    "position": "framepos",
    "orientation": "framequat",
    "linear_velocity": "framelinvel",
    "angular_velocity": "frameangvel",
}
_EXTENTS = {  # From a shape's size to that of the box around it.
    "sphere": [[1], [1], [1]],
    "capsule": [[1, 0], [1, 0], [1, 1]],
    "cylinder": [[1, 0], [1, 0], [0, 1]],
    "ellipsoid": np.eye(3).tolist(),
    "box": np.eye(3).tolist(),
}


class Prop(Entity):
    """Observes the pose and the velocities, in the world, of `outline`: a box that encloses it."""

    def __init__(self, model: mjcf.Model, outline: mujoco.MjsGeom | mujoco.MjsSite):
        super().__init__(model)
        self.outline = outline
        target = {"site" if isinstance(outline, mujoco.MjsSite) else "geom": outline.name}
        self._sensors = {
            name: parts.sensor(model.spec, kind, name, **target) for name, kind in _SENSORS.items()
        }
        self.observables |= {name: self._reading(name) for name in sorted(_SENSORS)}

    def _reading(self, name: str) -> Observable:
        def read(physics: Physics) -> jax.Array:
            return physics.bind(self._sensors[name]).sensordata

        return Observable(read, buffer_size=1)


class Box(Prop):
    """Its pose is its centre's. `size` is half of each side in metres, and `mass` in kilograms."""

    def __init__(self, size: Sequence[float] = (0.09, 0.09, 0.09), mass: float = 1.3):
        x, y, z = size
        check_positive(mass=mass, **{"size[0]": x, "size[1]": y, "size[2]": z})
        model = mjcf.Model()
        geom = model.worldbody.add_geom(name="geom", type=parts.BOX, size=size, mass=mass)
        super().__init__(model, geom)


class Primitive(Prop):
    """One geom, whose centre is the prop's position.

    Args:
      shape: "sphere", "capsule", "ellipsoid", "cylinder" or "box".
      size: As a geom of that shape takes it, in metres.
      **attributes: Other attributes of the geom, such as `mass`, `friction` or `rgba`.
    """

    def __init__(self, shape: str, size: Sequence[float] | np.ndarray, **attributes: object):
        if shape not in _EXTENTS:
            raise unknown("shape", shape, _EXTENTS)
        extents = np.array(_EXTENTS[shape])
        if np.shape(size) != extents.shape[1:]:
            raise UsageError(f"A {shape} takes a list of {extents.shape[1]} sizes; got {size!r}.")
        check_positive(**{f"size[{i}]": x for i, x in enumerate(size)})
        model, kind = mjcf.Model(), getattr(mujoco.mjtGeom, f"mjGEOM_{shape.upper()}")
        self.geom = model.worldbody.add_geom(name="geom", type=kind)
        for name in attributes:
            if not hasattr(self.geom, name):
                raise unknown("attribute of a geom", name, dir(self.geom))
        parts.set_defaults(self.geom, size=size, **attributes)
        outline = model.worldbody.add_site(
            name="outline", type=parts.BOX, size=extents @ size, pos=self.geom.pos,
            quat=self.geom.quat, group=5,
        )  # fmt: skip
        super().__init__(model, outline)
