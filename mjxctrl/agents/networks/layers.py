"""The networks that the agents share, and how their weights take a step."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from flax import struct

from mjxctrl.agents import devices

Weights = Any
"""A pytree of arrays. Its paths are part of the stored format, so layers have explicit names."""

_Dense = functools.partial(nn.Dense, param_dtype=float)
_NEAR_ZERO = nn.initializers.variance_scaling(1e-4, "fan_in", "truncated_normal")


class _Network(nn.Module):
    widths: tuple[int, ...]
    outputs: int

    @nn.nowrap
    def run(self, weights: Weights, *inputs: jax.Array) -> jax.Array:
        return cast(jax.Array, self.apply(weights, *inputs))


class MLP(_Network):
    """Layers of rectified units and a linear output, which starts near zero.

    An action, if one is given, joins the input of the layer `action_layer`.
    """

    layer_norm: bool = False
    action_layer: int = 0

    @nn.compact
    def __call__(self, x: jax.Array, action: jax.Array | None = None) -> jax.Array:
        for i, width in enumerate(self.widths):
            if action is not None and i == min(self.action_layer, len(self.widths) - 1):
                x = jnp.concatenate([x, action], -1)
            x = _Dense(width, name=f"hidden{i}")(x)
            if self.layer_norm:
                x = nn.LayerNorm(name=f"norm{i}", param_dtype=float)(x)
            x = nn.relu(x)
        return _Dense(self.outputs, kernel_init=_NEAR_ZERO, name="output")(x)


class ResidualMLP(_Network):
    """A linear layer of the first width, a residual block for each other, and a linear output.

    A block normalises its input, and has one hidden layer of rectified units. They are squared,
    so that they can multiply their inputs (So et al. 2021, arXiv 2109.08668).
    """

    @nn.compact
    def __call__(self, *inputs: jax.Array) -> jax.Array:
        outer, *hidden = self.widths
        x = _Dense(outer, name="input")(jnp.concatenate(inputs, -1))
        for i, width in enumerate(hidden):
            units = nn.relu(_Dense(width, name=f"hidden{i}")(_normalized(x)))
            x += _Dense(outer, name=f"residual{i}")(units**2)
        return _Dense(self.outputs, kernel_init=_NEAR_ZERO, name="output")(_normalized(x))


def _normalized(x: jax.Array) -> jax.Array:
    """RMS norm. A gain would add nothing to the linear layer that follows."""
    return x * jax.lax.rsqrt(jnp.square(x).mean(-1, keepdims=True) + 1e-6)


class Gaussian(NamedTuple):
    """A diagonal one, over the last axis."""

    mean: jax.Array
    scale: jax.Array

    def sample(self, key: jax.Array) -> jax.Array:
        return self.mean + self.scale * jax.random.normal(key, self.mean.shape)

    def log_prob(self, x: jax.Array) -> jax.Array:
        return jax.scipy.stats.norm.logpdf(x, self.mean, self.scale).sum(-1)

    def squashed_sample(self, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The tanh of a sample, and its log-probability."""
        x = self.sample(key)
        log_slope = 2 * (jnp.log(2) - x - jax.nn.softplus(-2 * x))  # Of tanh, with no cancellation.
        return jnp.tanh(x), self.log_prob(x) - log_slope.sum(-1)

    def entropy(self) -> jax.Array:
        return (jnp.log(self.scale) + jnp.log(2 * jnp.pi * jnp.e) / 2).sum(-1)


class TrainState(struct.PyTreeNode):
    """Weights with their optimiser's state. Flax's own would change the names in checkpoints."""

    weights: Weights
    moments: optax.OptState
    optimizer: optax.GradientTransformation = struct.field(pytree_node=False)

    @classmethod
    def start(cls, weights: Weights, optimizer: optax.GradientTransformation) -> "TrainState":
        return cls(weights, optimizer.init(weights), optimizer)

    def apply(self, gradient: Weights) -> "TrainState":
        """A step against the mean of every device's gradient."""
        gradient = devices.average(gradient)
        change, moments = self.optimizer.update(gradient, self.moments, self.weights)
        return self.replace(weights=optax.apply_updates(self.weights, change), moments=moments)

    def minimize(
        self, loss: Callable[[Weights], tuple[jax.Array, Any]]
    ) -> tuple["TrainState", Any]:
        """A step down the first of what `loss` returns; also gives both."""
        results, gradient = jax.value_and_grad(loss, has_aux=True)(self.weights)
        return self.apply(gradient), results
