"""What one image is made from."""

from typing import cast

import mujoco
import numpy as np

from mjxctrl.physics.fields import Fields

POSES = ("xpos", "xmat", "subtree_com", "geom_xpos", "geom_xmat", "site_xpos", "site_xmat")
VISUAL = (
    *("geom_size", "geom_rgba", "site_size", "site_rgba", "tendon_width", "tendon_rgba"),
    *("tendon_range", "tendon_margin", "tendon_solimp_lim", "tendon_lengthspring"),
    *("skin_rgba", "mat_", "cam_", "light_", "hfield_d"),
)
"""How the names start of the model fields that an episode can change the image through."""
UNCOLOURED = np.array([0.5, 0.5, 0.5, 1], np.float32)
"""The default `rgba`, which leaves the colour to the material."""


class Snapshot:
    """One environment's poses and model fields. Those that it has not written stay in NumPy."""

    def __init__(self, compiled: mujoco.MjModel, fields: Fields):
        self.compiled, self.fields = compiled, fields

    def __getattr__(self, name: str) -> np.ndarray:
        if name in self.fields:
            return cast(np.ndarray, self.fields[name])
        value = getattr(self.compiled, name)
        is_real_array = isinstance(value, np.ndarray) and value.dtype.kind == "f"
        return value.astype(np.float32) if is_real_array else value
