"""Where an arm works."""

import dataclasses

import mujoco
import numpy as np

from mjxctrl.composer.entity import Entity
from mjxctrl.entities import parts
from mjxctrl.entities.arenas.arena import Arena

_STILL_SPEED, _STILL_ACCELERATION, _MOST_SECONDS = 1e-3, 1e-2, 2.0


class Table(Arena):
    """A hard, lit plane, and the camera `front_close`, which looks down at its middle."""

    def __init__(self) -> None:
        super().__init__("table", look="grid", extent=0.9)
        spec, world = self.model.spec, self.model.worldbody
        spec.visual.map.znear = 0.01
        parts.set_defaults(
            spec.visual.headlight, ambient=[0.3] * 3, diffuse=[0.6] * 3, specular=[0] * 3
        )
        parts.set_defaults(spec.texture("ground"), width=300, height=300)
        parts.set_defaults(spec.material("ground"), texrepeat=(5, 5), reflectance=0.2)
        ground = world.add_geom(
            name="ground", type=parts.PLANE, size=(1, 1, 0.1), material="ground"
        )
        parts.set_defaults(ground, friction=0.4, solimp=(0.95, 0.99, 0.001), solref=(0.002, 1))
        self.ground_geoms = [ground]
        world.add_light(name="lamp", pos=(0, 0, 1.5), diffuse=[0.7] * 3, specular=[0.3] * 3)
        self.camera = world.add_camera(
            name="front_close", pos=(0, -0.6, 0.75), xyaxes=(*parts.X, 0, 0.7, 0.75)
        )


@dataclasses.dataclass(frozen=True)
class Rest:
    """How an upright prop lies once it has settled on the table: in metres, and in m/s upwards.

    That is the same at every place and heading, so it is simulated once and not for each episode,
    which would compile the physics a second time.
    """

    height: float
    speed: float

    @classmethod
    def of(cls, prop: Entity, dropped_from: float) -> "Rest":
        scene = Table().model
        scene.attach(prop.model.copy(), freejoint=True).pos = (0, 0, dropped_from)
        model = scene.compile()
        data = mujoco.MjData(model)
        while data.time < _MOST_SECONDS:
            mujoco.mj_step(model, data)
            mujoco.mj_forward(model, data)  # dm_control judges the new state's acceleration.
            is_still = np.abs([data.qvel / _STILL_SPEED, data.qacc / _STILL_ACCELERATION]) < 1
            if is_still.all():
                break
        return cls(float(data.qpos[2]), float(data.qvel[2]))
