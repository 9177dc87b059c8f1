"""Sums along the kinematic tree, of any pytree of components."""

from collections.abc import Iterator
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from mjxctrl.physics.engine.math.sparse_vectors import ZERO
from mjxctrl.physics.engine.types import Array, Model, combine, stack
from mjxctrl.physics.transforms.fusion import join, materialize, put_rows, take_rows
from mjxctrl.physics.transforms.lowering import on_cpu

Components = TypeVar("Components")


def over_subtrees(m: Model, by_body: Components) -> Components:
    """Each body's value, plus those of its descendants."""
    children = np.arange(m.nbody - 1, 0, -1)
    return _sum(by_body, m.tree.subtree, children, m.body_parentid[children])


def over_ancestors(m: Model, by_dof: Components) -> Components:
    """Each dof's value, plus those of its ancestors."""
    (children,) = np.nonzero(m.dof_parentid >= 0)
    return _sum(by_dof, m.tree.dof_lineage, m.dof_parentid[children], children)


def _sum(
    values: Components, weights: np.ndarray, sources: np.ndarray, targets: np.ndarray
) -> Components:
    """A product with `weights`, which is the same as adding each source to its target in turn."""
    leaves, structure = jax.tree.flatten(values)
    traced = [x for x in leaves if isinstance(x, jax.Array)]
    if not len(sources):
        return values
    moves = np.array([sources, targets], np.int32).T

    def add(i: Array, table: Array) -> Array:
        source, target = take_rows(moves, i)[0]
        row = materialize(take_rows(table, source, axis=1) + take_rows(table, target, axis=1))
        return put_rows(table, target, row, axis=1)

    if not traced:
        sums: Iterator[Array] = iter(())
    elif on_cpu():
        sums = iter(jax.lax.fori_loop(0, len(moves), add, join(traced)))
    else:
        sums = iter(jnp.unstack(combine(weights, stack(traced, 1)), axis=1))
    return jax.tree.unflatten(
        structure,
        [
            next(sums) if isinstance(x, jax.Array) else x if x is ZERO else weights @ x
            for x in leaves
        ],
    )
