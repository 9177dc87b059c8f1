"""SOAP: Adam in the eigenbasis of Shampoo's preconditioner (Vyas et al. 2024, arXiv 2409.11321).

Each matrix of weights has a basis for its inputs and one for its outputs, in which its gradients
are uncorrelated. For small networks that takes fewer updates than Adam by more than it costs.
"""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import optax

_LONGEST_SIDE = 512  # A longer one keeps its own basis, since the cost grows as its cube.
_SAMPLE_PERIOD, _DECAY = 4, 0.98  # Of the gradients' covariances, in updates and for each sample.
_MOMENTUM, _VARIANCE_DECAY, _EPSILON = 0.9, 0.99, 1e-8


class Side(NamedTuple):
    covariance: jax.Array
    basis: jax.Array  # Its eigenvectors, as columns.


Sides = tuple[Side | None, Side | None]


class State(NamedTuple):
    adam: optax.ScaleByAdamState  # In the bases.
    sides: list[Sides]


def scale_by_soap(period: int) -> optax.GradientTransformation:
    """The bases are found anew every `period` updates."""
    adam = optax.scale_by_adam(_MOMENTUM, _VARIANCE_DECAY, _EPSILON)

    def start(weights: chex.ArrayTree) -> State:
        leaves = list(map(_as_matrix, jax.tree.leaves(weights)))
        return State(adam.init(leaves), [_new_sides(x) for x in leaves])  # type: ignore[arg-type]

    def update(
        gradient: chex.ArrayTree, state: State, weights: object = None
    ) -> tuple[chex.ArrayTree, State]:
        (given, structure), (moments, sides) = jax.tree.flatten(gradient), state
        leaves = list(map(_as_matrix, given))

        def rebase() -> tuple[list[jax.Array], list[Sides]]:
            new = jax.tree.map(_diagonalized, sides, is_leaf=lambda x: isinstance(x, Side))
            return list(map(_into, map(_out_of, moments.mu, sides), new)), new  # type: ignore[call-overload]

        is_sampled, is_due = (moments.count % x == 0 for x in (_SAMPLE_PERIOD, period))
        sides = jax.lax.cond(is_sampled, lambda: list(map(_sampled, leaves, sides)), lambda: sides)
        momentum, sides = jax.lax.cond(is_due, rebase, lambda: (moments.mu, sides))
        steps, after = adam.update(list(map(_into, leaves, sides)), moments._replace(mu=momentum))
        steps = map(jnp.reshape, map(_out_of, steps, sides), map(jnp.shape, given))  # type: ignore[call-overload]
        return jax.tree.unflatten(structure, steps), State(after, sides)  # type: ignore[arg-type]

    return optax.GradientTransformation(start, update)  # type: ignore[arg-type]


def _as_matrix(x: jax.Array) -> jax.Array:
    """A convolution's kernel has a row for each number of a patch. A bias stays a vector."""
    return jax.lax.collapse(x, 0, -1) if x.ndim > 2 else x


def _new_sides(weights: jax.Array) -> Sides:
    def side(size: int) -> Side | None:
        return Side(jnp.zeros((size, size)), jnp.eye(size)) if size <= _LONGEST_SIDE else None

    return (side(len(weights)), side(len(weights.T))) if weights.ndim == 2 else (None, None)


def _sampled(gradient: jax.Array, sides: Sides) -> Sides:
    def add(side: Side | None, x: jax.Array) -> Side | None:
        return side and side._replace(covariance=_DECAY * side.covariance + x @ x.T)

    return add(sides[0], gradient), add(sides[1], gradient.T)


def _diagonalized(side: Side) -> Side:
    scale = jnp.trace(side.covariance) + jnp.finfo(side.covariance.dtype).tiny
    return side._replace(basis=jnp.linalg.eigh(side.covariance / scale)[1])


def _into(x: jax.Array, sides: Sides) -> jax.Array:
    inputs, outputs = sides
    x = inputs.basis.T @ x if inputs else x
    return x @ outputs.basis if outputs else x


def _out_of(x: jax.Array, sides: Sides) -> jax.Array:
    inputs, outputs = sides
    x = inputs.basis @ x if inputs else x
    return x @ outputs.basis.T if outputs else x
