"""Spatial tendons as chains of capsules. A slack string hangs in a catenary, as MuJoCo draws it."""

import itertools

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxctrl.physics.engine.constraints.impedance import impedance
from mjxctrl.physics.fields import Array
from mjxctrl.rendering.raycast.snapshot import UNCOLOURED, Snapshot

_WRAP = mujoco.mjtWrap
_LINKS = 12  # Of a catenary.
_NEWTON_STEPS = 5


class Tendons:
    """A tendon goes straight from site to site, even where it wraps around a geom.

    Attributes:
      owners: The tendon of each capsule.
    """

    def __init__(self, model: mujoco.MjModel, shown_groups: int):
        shown = np.flatnonzero(model.tendon_group < shown_groups).tolist()
        self._hanging = hanging = {x for x in shown if _hangs(model, x)}
        self._spans = [(x, pair) for x in shown for pair in _sites(model, x)]
        self.owners = [x for x, _ in self._spans for _ in range(_LINKS if x in hanging else 1)]
        self._limited = [x for x in shown if _shows_its_limit(model, x)]

    def colours(self, m: Snapshot) -> Array:
        """Of every tendon. One with no colour of its own takes the constraints' at its limit."""
        rgba: Array = m.tendon_rgba
        for i in self._limited:
            path = m.site_xpos[np.array(_sites(m.compiled, i))]
            length = jnp.linalg.norm(path[:, 1] - path[:, 0], axis=1).sum()
            least, most = m.tendon_range[i]
            violation = m.tendon_margin[i] - jnp.minimum(length - least, most - length)
            is_at_limit = length > most if i in self._hanging else violation > 0
            is_shown = is_at_limit & (rgba[i] == UNCOLOURED).all()
            share = is_shown * impedance(jnp.abs(violation), list(m.tendon_solimp_lim[i]))
            change = m.compiled.vis.rgba.constraint[:3] - UNCOLOURED[:3]
            rgba = jnp.asarray(rgba).at[i, :3].add(share * change)
        return rgba

    def capsules(self, m: Snapshot) -> tuple[jax.Array, jax.Array, jax.Array]:
        """Their centres, their frames and their sizes."""
        gravity, chains = m.compiled.opt.gravity, [jnp.zeros((0, 2, 3), "f")]
        up = np.array(-gravity / (np.linalg.norm(gravity) or 1), np.float32)
        for i, pair in self._spans:
            ends = m.site_xpos[np.array(pair)]
            slack = m.tendon_lengthspring if m.compiled.tendon_stiffness[i] else m.tendon_range
            points = catenary(ends[0], ends[1], up, slack[i, 1]) if i in self._hanging else ends
            chains.append(jnp.stack([points[:-1], points[1:]], 1))
        start, end = jnp.concatenate(chains).swapaxes(0, 1)
        length, radius = (
            jnp.linalg.norm(end - start, axis=1),
            m.tendon_width[np.array(self.owners, int)],
        )
        z = jnp.where(
            length[:, None] > 1e-9, (end - start) / length[:, None], jnp.eye(3, dtype="f")[2]
        )
        x = jnp.cross(z, jnp.eye(3, dtype="f")[jnp.abs(z).argmin(1)])
        x /= jnp.linalg.norm(x, axis=1, keepdims=True)
        size = jnp.stack([radius, length / 2, jnp.zeros_like(length)], 1)
        return (start + end) / 2, jnp.stack([x, jnp.cross(z, x), z], 2), size


def catenary(start: jax.Array, end: jax.Array, up: np.ndarray, length: Array) -> jax.Array:
    """Points at equal steps along a string of this length, which is straight if it is too short."""
    rise = (end - start) @ up
    level = end - start - rise * up
    span = jnp.maximum(jnp.linalg.norm(level), 1e-4 * length)
    # With the curve's scale a = span / 2u, the length gives sinh(u) / u = ratio.
    ratio = jnp.sqrt(jnp.maximum(length**2 - rise**2, 0)) / span
    is_slack, ratio = ratio > 1.001, jnp.maximum(ratio, 1.001)
    u = jnp.minimum(jnp.sqrt(6 * (ratio - 1)), 2 * jnp.log(2 * ratio) + 1)  # Above the root.
    for _ in range(_NEWTON_STEPS):
        u -= (jnp.arcsinh(ratio * u) - u) / (ratio * jax.lax.rsqrt(1 + (ratio * u) ** 2) - 1)
    scale, share = span / (2 * u), np.linspace(0, 1, _LINKS + 1, dtype=np.float32)[:, None]
    arc = length * share - (length - rise / jnp.tanh(u)) / 2  # From the curve's lowest point.
    along, height = scale * jnp.arcsinh(arc / scale), jnp.hypot(scale, arc)
    hanging = (along - along[0]) * level / span + (height - height[0]) * up
    return start + jnp.where(is_slack, hanging, share * (end - start))


def _sites(model: mujoco.MjModel, tendon: int) -> list[tuple[int, int]]:
    """The pairs that follow each other on a branch. A pulley starts another branch."""
    path = slice(model.tendon_adr[tendon], model.tendon_adr[tendon] + model.tendon_num[tendon])
    site, pulley = int(_WRAP.mjWRAP_SITE), int(_WRAP.mjWRAP_PULLEY)
    stops = zip(model.wrap_type[path].tolist(), model.wrap_objid[path].tolist(), strict=True)
    pairs = itertools.pairwise(x for x in stops if x[0] in (site, pulley))
    return [(a[1], b[1]) for a, b in pairs if a[0] == b[0] == site]


def _shows_its_limit(model: mujoco.MjModel, tendon: int) -> bool:
    """Only if it runs through sites alone, since its length is otherwise not known here."""
    bits = mujoco.mjtDisableBit
    is_on = not model.opt.disableflags & (int(bits.mjDSBL_LIMIT) | int(bits.mjDSBL_CONSTRAINT))
    is_straight = len(_sites(model, tendon)) == model.tendon_num[tendon] - 1 > 0
    is_elastic = _hangs(model, tendon) and model.tendon_stiffness[tendon]  # MuJoCo leaves it grey.
    is_plain = model.tendon_matid[tendon] < 0 and not is_elastic
    return is_on and is_straight and is_plain and model.tendon_limited[tendon]


def _hangs(model: mujoco.MjModel, tendon: int) -> bool:
    """Whether it is a passive tendon of two sites that exerts no force up to some length."""
    is_moved = model.actuator_trntype == int(mujoco.mjtTrn.mjTRN_TENDON)
    is_passive = tendon not in model.actuator_trnid[is_moved, 0]
    is_passive &= not (model.tendon_damping[tendon].any() or model.tendon_frictionloss[tendon])
    falls = not model.opt.disableflags & int(mujoco.mjtDisableBit.mjDSBL_GRAVITY)
    if not (is_passive and falls and model.opt.gravity.any() and model.tendon_num[tendon] == 2):
        return False
    limits = model.tendon_range[tendon] * model.tendon_limited[tendon]
    least, most = model.tendon_lengthspring[tendon] if model.tendon_stiffness[tendon] else limits
    return bool(least == 0 and most > 0)
