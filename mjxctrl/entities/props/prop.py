"""Things to pick up."""

from collections.abc import Sequence

import jax
import mujoco

from mjxctrl import mjcf
from mjxctrl.composer.entity import Entity
from mjxctrl.composer.observation.observable import Observable
from mjxctrl.entities import parts
from mjxctrl.errors import check_positive
from mjxctrl.physics.physics import Physics

_SENSORS = {
    "position": "framepos",
    "orientation": "framequat",
    "linear_velocity": "framelinvel",
    "angular_velocity": "frameangvel",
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
