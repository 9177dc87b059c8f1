"""A flat floor."""

import math

from mjxctrl.entities import parts
from mjxctrl.entities.arenas.arena import Arena
from mjxctrl.errors import check_positive


class Floor(Arena):
    """An endless plane, drawn out to `size` metres from the origin along x and y."""

    def __init__(self, size: tuple[float, float] = (8, 8), *, look: str = "grid"):
        x, y = self.size = size
        check_positive(**{"size[0]": x, "size[1]": y})
        super().__init__("floor", look=look, extent=max(size))
        world = self.model.worldbody
        self.ground_geoms = [
            world.add_geom(
                name="groundplane", type=parts.PLANE, size=(x, y, 0.25), material="ground"
            )
        ]
        height = 12.5 * y
        fovy = math.degrees(2 * math.atan(1.1 * y / height))
        world.add_camera(name="top_camera", pos=(0, 0, height), fovy=fovy)
