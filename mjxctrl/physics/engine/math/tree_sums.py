"""Sums along the kinematic tree, of sparse vectors or of any pytree of them."""

from typing import TypeVar

import jax
import numpy as np

from mjxctrl.physics.engine.math.sparse_vectors import ZERO
from mjxctrl.physics.engine.model import Model
from mjxctrl.physics.transforms.loops import accumulate_rows

Values = TypeVar("Values")


def over_subtrees(m: Model, by_body: Values) -> Values:
    """Each body's value, plus those of its descendants."""
    children = np.arange(m.nbody - 1, 0, -1)
    return _sum(by_body, m.tree.subtree, children, m.body_parentid[children])


def over_ancestors(m: Model, by_dof: Values) -> Values:
    """Each dof's value, plus those of its ancestors."""
    (children,) = np.nonzero(m.dof_parentid >= 0)
    return _sum(by_dof, m.tree.dof_lineage, m.dof_parentid[children], children)


def _sum(values: Values, weights: np.ndarray, sources: np.ndarray, targets: np.ndarray) -> Values:
    """A product with `weights`, which is the same as adding each source to its target in turn."""
    if not len(sources):
        return values
    traced = [x for x in jax.tree.leaves(values) if isinstance(x, jax.Array)]
    sums = iter(accumulate_rows(traced, sources, targets, weights) if traced else ())
    return jax.tree.map(
        lambda x: next(sums) if isinstance(x, jax.Array) else x if x is ZERO else weights @ x,
        values,
    )
