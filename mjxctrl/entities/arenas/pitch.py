"""A walled soccer pitch whose size is drawn for each episode."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from mjxctrl.entities import parts
from mjxctrl.entities.arenas.arena import Arena
from mjxctrl.entities.arenas.pitch_look import add_look
from mjxctrl.physics.fields import Array
from mjxctrl.physics.physics import Physics
from mjxctrl.physics.views.named import Values

TEAM_COLOURS = {"home": (0.15, 0.3, 0.95, 1), "away": (0.9, 0.12, 0.1, 1)}

_ENDS = {"home": -1, "away": 1}  # Along x, of the goal that a team defends.
_OUTWARD = {"right": (0, -1), "left": (0, 1), "home": (-1, 0), "away": (1, 0)}
_GOAL_DEPTH, _GOAL_WIDTH = 8 / 3, 0.33  # Half of it in metres; as a share of the pitch's.
# A goal's bars, as (x, y, z) to (x, y, z) in a cube from -1 to 1 that is open towards +x, and
# their thickness relative to a post's.
_BARS = {
    "right_post": ((1, -1, -1), (1, -1, 1), 1),
    "left_post": ((1, 1, -1), (1, 1, 1), 1),
    "top_post": ((1, -1, 1), (1, 1, 1), 1.01),
    "right_base": ((1, -1, -1), (-1, -1, -1), 1),
    "left_base": ((1, 1, -1), (-1, 1, -1), 1),
    "back_base": ((-1, -1, -1), (-1, 1, -1), 1),
    "right_support": ((-1, -1, -1), (0.2, -1, 1), 0.75),
    "right_top_support": ((0.2, -1, 1), (1, -1, 1), 0.75 * 1.01),
    "left_support": ((-1, 1, -1), (0.2, 1, 1), 0.75),
    "left_top_support": ((0.2, 1, 1), (1, 1, 1), 0.75 * 1.01),
}
_POST_RADIUS = 0.07  # Of the mean of a goal's half-sizes.
_BOX_HEIGHT, _BOX_THICKNESS = 20, 1  # Halves, of the field box's panels.
FIELD_BOX_BIT = 1 << 7  # Of contype and conaffinity.

Shapes = dict[str, dict[str, Values]]  # By name, each with its "pos" and "size".


class Pitch(Arena):
    """Home defends the goal at -x. The field ends at the goals' mouths, as far from each wall.

    Sizes are halves, in metres.

    Args:
      min_size: The least (length, width), from wall to wall.
      max_size: The greatest.
      goal_size: (depth, width, height). By default the width follows the pitch's.
      keep_aspect_ratio: Draws one number for both the length and the width.
      field_box: Fences the field with unseen panels that stop only geoms with `FIELD_BOX_BIT`.
    """

    def __init__(
        self,
        min_size: Sequence[float],
        max_size: Sequence[float],
        goal_size: Sequence[float] | None = None,
        *,
        keep_aspect_ratio: bool = False,
        field_box: bool = False,
    ):
        super().__init__("pitch", extent=max_size[0])
        self._range, self._goal_size = np.array([min_size, max_size], float), goal_size
        self._keep_aspect_ratio, self.has_field_box = keep_aspect_ratio, field_box
        add_look(self.model.spec, *max_size)
        world, size = self.model.worldbody, self._range[1]
        parts.floor(self.model.spec, (*1.5 * size, 1), "ground", material="ground")
        self.ground_geoms = list(world.geoms)
        bodies = {f"{team}_goal": world.add_body(name=f"{team}_goal") for team in _ENDS}
        self._geoms = [
            bodies.get(name.partition(":")[0], world).add_geom(name=name.replace(":", "_"), **shape)
            for name, shape in self._geom_shapes(size).items()
        ]
        self._sites = [world.add_site(name=x, **y) for x, y in self._site_shapes(size).items()]

    def draw_size(self, physics: Physics, key: jax.Array) -> Physics:
        low, high = jnp.array(self._range.tolist())
        share = jax.random.uniform(key, () if self._keep_aspect_ratio else (2,))
        return self.resize(physics, low + share * (high - low))

    def resize(self, physics: Physics, size: jax.Array) -> Physics:
        for elements, lay_out in (self._geoms, self._geom_shapes), (self._sites, self._site_shapes):
            # Every place and size is linear in the pitch's, so three layouts give all others.
            layouts = [lay_out(self._range[1] + x).values() for x in np.eye(3, 2, -1)]
            for field in ("pos", "size"):
                base, longer, wider = np.array([[x[field] for x in y] for y in layouts], float)
                extra = size - jnp.array(self._range[1].tolist())
                value = base + extra[0] * (longer - base) + extra[1] * (wider - base)
                physics = physics.bind(elements).set(**{field: value})
        return physics

    def size(self, physics: Physics) -> jax.Array:
        """This episode's, from wall to wall."""
        walls = [self.model.find("geom", f"{x}_wall") for x in ("away", "left")]
        return jnp.diagonal(physics.bind(walls).pos)

    def field(self, physics: Physics) -> jax.Array:
        """The corner of the field at +x and +y."""
        return jnp.asarray(self._field(self.size(physics)))

    def goals(self, physics: Physics) -> tuple[jax.Array, jax.Array]:
        """The centres of the home and the away goal, (2, 3), and their size."""
        size = self.size(physics)
        centres = [self._goal_centre(size, end) for end in _ENDS.values()]
        return jnp.array(centres), jnp.array(self._goal(size))

    def in_goals(self, physics: Physics, point: jax.Array) -> jax.Array:
        """Whether it is inside the home goal, and the away goal."""
        centres, size = self.goals(physics)
        return (abs(point - centres) < size).all(-1)

    def is_out(self, physics: Physics, point: jax.Array) -> jax.Array:
        """Never, with a field box."""
        return (abs(point[:2]) >= self.field(physics)).any() & (not self.has_field_box)

    def _goal(self, size: Array) -> Sequence[Array | float]:
        return self._goal_size or (_GOAL_DEPTH, _GOAL_WIDTH * size[1], _GOAL_DEPTH)

    def _goal_centre(self, size: Array, end: int) -> Sequence[Array | float]:
        depth, _, height = self._goal(size)
        return end * (size[0] - depth), 0, height

    def _field(self, size: Array) -> Array:
        return size - 2 * self._goal(size)[0]

    def _geom_shapes(self, size: np.ndarray) -> Shapes:
        shapes: Shapes = {
            f"{side}_wall": {
                "type": parts.PLANE, "pos": (*size * out, 0), "size": (1, 1, 1),
                "zaxis": (-out[0], -out[1], 0), "rgba": parts.INVISIBLE,
            }
            for side, out in _OUTWARD.items()
        }  # fmt: skip
        if self.has_field_box:
            shapes |= self._field_box(size)
        goal = np.array(self._goal(size))
        for team, end in _ENDS.items():
            for name, (start, stop, thickness) in _BARS.items():
                a, b = np.array([start, stop]) * (-end, -end, 1) * goal
                shapes[f"{team}_goal:{name}"] = {
                    "type": parts.CAPSULE,
                    "pos": (a + b) / 2 + self._goal_centre(size, end),
                    "size": (thickness * _POST_RADIUS * goal.mean(), np.linalg.norm(a - b) / 2, 0),
                    "zaxis": a - b,
                    "rgba": TEAM_COLOURS[team],
                }
        return shapes

    def _field_box(self, size: np.ndarray) -> Shapes:
        (x, y), (_, mouth, height) = self._field(size), self._goal(size)
        thick, top = 2 * _BOX_THICKNESS, 2 * _BOX_HEIGHT
        spans: dict[
            str, tuple[tuple[Array | float, Array | float], ...]
        ] = {  # From and to, along each axis.
            "right": ((-x, x), (-y - thick, -y), (0, top)),
            "left": ((-x, x), (y, y + thick), (0, top)),
        }
        for team, end in _ENDS.items():
            behind = end * x, end * (x + thick)
            spans[f"{team}_right"] = behind, (-y, -mouth), (0, top)
            spans[f"{team}_above"] = behind, (-mouth, mouth), (2 * height, top)
            spans[f"{team}_left"] = behind, (mouth, y), (0, top)
        return {
            f"{name}_panel": {
                "type": parts.BOX, "pos": np.array(span).mean(1),
                "size": np.ptp(np.array(span), axis=1) / 2,
                "contype": FIELD_BOX_BIT, "conaffinity": FIELD_BOX_BIT, "rgba": parts.INVISIBLE,
            }
            for name, span in spans.items()
        }  # fmt: skip

    def _site_shapes(self, size: np.ndarray) -> Shapes:
        """The turf, and boards along the walls. OpenGL would not follow a plane's new size."""
        height = self._goal(size)[2] / 5
        turf = {"pos": (0, 0, 0), "size": (*self._field(size), height / 50), "material": "turf"}
        shapes: Shapes = {"field": {"type": parts.BOX, **turf}}
        for side, out in _OUTWARD.items():
            shapes[f"{side}_board"] = {
                "type": parts.BOX,
                "pos": (*(size + height / 4) * out, height),
                "size": (*np.where(out, height / 4, size + height / 2), height),
                "rgba": TEAM_COLOURS.get(side, (0.85, 0.85, 0.8, 1)),
            }
        return shapes
