"""The pairs of geoms that may touch."""

import dataclasses
import itertools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxctrl.physics.fields import Array
from mjxctrl.physics.model.shapes import CAPSULE, ELLIPSOID, HFIELD, PLANE, SPHERE

Rule = Callable[[Array, Array], Array]

_DISABLE = mujoco.mjtDisableBit
_RESTING_POINTS = {SPHERE: 1, ELLIPSOID: 1, CAPSULE: 2}  # The other shapes have four.


@dataclasses.dataclass(frozen=True)
class Pairs:
    """One entry a pair, in the order of C's contacts. `first` never has the higher geom type."""

    first: np.ndarray
    second: np.ndarray
    explicit: np.ndarray  # The id of the model's own <pair>, or -1.
    condim: np.ndarray


def find_pairs(model: mujoco.MjModel) -> Pairs:
    allowed = np.triu(_passes_filters(model), 1)
    declared = np.sort([model.pair_geom1, model.pair_geom2], axis=0)
    allowed[tuple(declared)] = False
    low, high = np.hstack([declared, np.argwhere(allowed).T])
    if model.opt.disableflags & (int(_DISABLE.mjDSBL_CONTACT) | int(_DISABLE.mjDSBL_CONSTRAINT)):
        low, high = low[:0], high[:0]
    swap = model.geom_type[low] > model.geom_type[high]
    first, second = np.where(swap, [high, low], [low, high])
    rank = np.minimum(np.arange(len(low)), model.npair)  # One that is declared twice counts twice.

    # C goes by pairs of bodies, declared pairs first. Its midphase then sorts by `first`, but
    # leaves a heightfield's pairs until last, in the order in which it came upon them.
    geoms: list[np.ndarray] = [high, low]
    if not model.opt.disableflags & int(_DISABLE.mjDSBL_MIDPHASE):
        geoms = [second, first, (model.geom_type[first] == HFIELD) * _visits(model)[second]]
    order = np.lexsort((*geoms, rank, model.geom_bodyid[high], model.geom_bodyid[low]))
    first, second = first[order], second[order]
    explicit = np.where(rank < model.npair, rank, -1)[order]

    condim = np.array(by_priority(model, first, second, model.geom_condim, np.maximum))
    condim[explicit >= 0] = model.pair_dim[explicit[explicit >= 0]]
    # JAX remembers how it converted an array, and int64 would convert by the precision then in use.
    return Pairs(*(x.astype(np.int32) for x in (first, second, explicit, condim)))


def default_slots(model: mujoco.MjModel) -> int:
    """Room for every moving geom to lie on something, up to the four a dof that a heap comes to."""
    pairs = find_pairs(model)
    geoms = np.union1d(pairs.first, pairs.second)
    moving = geoms[model.body_dofnum[model.body_weldid[model.geom_bodyid[geoms]]] > 0]
    resting = sum(_RESTING_POINTS.get(kind, 4) for kind in model.geom_type[moving])
    triangles = 3 if HFIELD in model.geom_type[geoms] else 1  # Each makes contacts of its own.
    return max(16, model.nv, min(resting, 4 * model.nv) * triangles)


def _passes_filters(model: mujoco.MjModel) -> np.ndarray:
    """[a, b]: C would test geom a against geom b."""
    body = model.geom_bodyid
    weld = model.body_weldid[body]
    moves = model.body_dofnum[weld] > 0
    unbounded = np.isin(model.geom_type, [PLANE, HFIELD])
    compatible = (model.geom_contype[:, None] & model.geom_conaffinity) != 0
    blocked = (weld[:, None] == weld) | ~(moves[:, None] | moves) | (unbounded[:, None] & unbounded)
    blocked |= np.isin((body[:, None] << 16) + body, model.exclude_signature)
    if not model.opt.disableflags & int(_DISABLE.mjDSBL_FILTERPARENT):
        blocked |= (model.body_weldid[model.body_parentid[weld]][:, None] == weld) & (weld != 0)
    return (compatible | compatible.T) & ~(blocked | blocked.T)


def _visits(model: mujoco.MjModel) -> np.ndarray:
    """When the midphase reaches each geom, from 1, going down its body's tree of bounding boxes."""
    visits, count = np.ones(model.ngeom, int), itertools.count(1)
    for root in model.body_bvhadr[model.body_bvhadr >= 0]:
        waiting = [root]
        while waiting:
            node = waiting.pop()
            waiting += [root + child for child in model.bvh_child[node] if child >= 0]
            if model.bvh_nodeid[node] >= 0:
                visits[model.bvh_nodeid[node]] = next(count)
    return visits


def by_priority(
    model: mujoco.MjModel, first: np.ndarray, second: np.ndarray, values: Array, rule: Rule
) -> Array:
    """The value of the geom with the higher priority, or where they are level, `rule` of both."""
    lead = model.geom_priority[first] - model.geom_priority[second]
    leader = values[np.where(lead > 0, first, second)]
    return where_by_pair(lead != 0, leader, rule(values[first], values[second]))


def where_by_pair(by_pair: np.ndarray, a: Array, b: Array) -> Array:
    xp = jnp if isinstance(a, jax.Array) or isinstance(b, jax.Array) else np
    return xp.where(by_pair.reshape(-1, *(1,) * (a.ndim - 1)), a, b)
