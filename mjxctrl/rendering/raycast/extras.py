"""Gives tendons and skins the fields that geoms have, so that all can be listed as shapes."""

import jax.numpy as jnp
import mujoco
import numpy as np

from mjxctrl.physics.engine.math.arrays import numpy_for
from mjxctrl.physics.fields import Fields
from mjxctrl.physics.model.shapes import CAPSULE
from mjxctrl.rendering.raycast.snapshot import Snapshot
from mjxctrl.rendering.raycast.tendons import Tendons


class Extras:
    """The capsules of the tendons, and then a row for each skin, which has only its colours.

    Attributes:
      objects: The id and the `mjtObj` of each row.
    """

    def __init__(self, model: mujoco.MjModel, shown_groups: int):
        self._model, self._tendons = model, Tendons(model, shown_groups)
        self._skins = np.flatnonzero(model.skin_group < shown_groups)
        self.objects = [(x, mujoco.mjtObj.mjOBJ_TENDON) for x in self._tendons.owners]
        self.objects += [(x, mujoco.mjtObj.mjOBJ_SKIN) for x in self._skins.tolist()]

    def fixed_fields(self) -> Fields:
        """What is known without an episode."""
        count = len(self.objects)
        fixed: Fields = {
            "extra_type": np.full(count, CAPSULE),
            "extra_dataid": np.full(count, -1),
            "extra_size": np.zeros((count, 3), np.float32),
        }
        return fixed | self._own(Snapshot(self._model, {}), "group", "matid", "rgba")

    def fields(self, m: Snapshot) -> Fields:
        if not self.objects:
            return {}
        placed = zip(("xpos", "xmat", "size"), self._tendons.capsules(m), strict=True)
        coloured = Snapshot(self._model, m.fields | {"tendon_rgba": self._tendons.colours(m)})
        return self._own(coloured, "rgba") | {
            f"extra_{name}": jnp.concatenate([x, jnp.ones((len(self._skins), *x.shape[1:]))])
            for name, x in placed
        }

    def _own(self, m: Snapshot, *names: str) -> Fields:
        rows = {"tendon": np.array(self._tendons.owners, int), "skin": self._skins}
        parts = {x: [getattr(m, f"{kind}_{x}")[ids] for kind, ids in rows.items()] for x in names}
        return {f"extra_{name}": numpy_for(*x).concatenate(x) for name, x in parts.items()}
