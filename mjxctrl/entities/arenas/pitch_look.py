"""The turf's markings, the light and the cameras of a pitch."""

import mujoco
import numpy as np

from mjxctrl.entities import parts

_PIXELS = 768, 576  # Along the pitch and across it.
_GREENS, _CHALK = [(62, 128, 52), (54, 116, 46)], (235, 240, 235)
_STRIPES = 12
# In half-widths of the field.
_LINE, _CIRCLE, _PENALTY_AREA = 0.006, 0.25, (0.36, 0.62)


def add_look(spec: mujoco.MjSpec, length: float, width: float) -> None:
    """Adds the material "turf", and cameras that suit a pitch of these half-sizes."""
    parts.textured(
        spec, "turf", type=mujoco.mjtTexture.mjTEXTURE_2D, width=_PIXELS[0], height=_PIXELS[1],
        nchannel=3,
    ).specular = 0  # fmt: skip
    spec.texture("turf").data = _markings().tobytes()
    spec.material("ground").rgba, spec.material("ground").specular = (0.17, 0.35, 0.15, 1), 0
    spec.visual.headlight.diffuse, spec.visual.map.znear = [0.3] * 3, 0.1 / spec.stat.extent
    spec.worldbody.add_light(name="sun", pos=(0, 0, length), **parts.SUNLIGHT)
    spec.worldbody.add_camera(name="top_down", pos=(0, 0, 2.5 * width), fovy=45)
    spec.worldbody.add_camera(
        name="sideline", pos=(0, -1.5 * width, 0.9 * width), zaxis=(0, -1.5, 0.9), fovy=26
    )


def _markings() -> np.ndarray:
    """(rows, columns, 3), the same if mirrored either way."""
    length = _PIXELS[0] / _PIXELS[1]
    x, y = np.meshgrid(np.linspace(-length, length, _PIXELS[0]), np.linspace(-1, 1, _PIXELS[1]))
    stripe = np.round(x / length * _STRIPES / 2).astype(int) % 2
    to_end, to_side = length - abs(x), 1 - abs(y)
    to_lines = [
        np.minimum(to_end, to_side) - _LINE,
        x,
        np.hypot(x, y) - _CIRCLE,
        np.maximum(to_end - _PENALTY_AREA[0], abs(y) - _PENALTY_AREA[1]),
    ]
    is_line = np.abs(to_lines).min(0) <= _LINE
    return np.where(is_line[..., None], _CHALK, np.array(_GREENS)[stripe]).astype(np.uint8)
