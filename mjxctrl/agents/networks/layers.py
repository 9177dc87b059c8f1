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


class MLP(nn.Module):
    """Layers of rectified units and a linear output, which starts near zero.

    An action, if one is given, joins the input of the layer `action_layer`.
    """

    widths: tuple[int, ...]
    outputs: int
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
        small = nn.initializers.variance_scaling(1e-4, "fan_in", "truncated_normal")
        return _Dense(self.outputs, kernel_init=small, name="output")(x)

    @nn.nowrap
    def run(self, weights: Weights, *inputs: jax.Array) -> jax.Array:
        return cast(jax.Array, self.apply(weights, *inputs))


class Gaussian(NamedTuple):
    """A diagonal one, over the last axis."""

    mean: jax.Array
    scale: jax.Array

    def sample(self, key: jax.Array) -> jax.Array:
        return self.mean + self.scale * jax.random.normal(key, self.mean.shape)

    def log_prob(self, x: jax.Array) -> jax.Array:
        return jax.scipy.stats.norm.logpdf(x, self.mean, self.scale).sum(-1)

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
        change, moments = self.optimizer.update(devices.average(gradient), self.moments)
        return self.replace(weights=optax.apply_updates(self.weights, change), moments=moments)

    def minimize(
        self, loss: Callable[[Weights], tuple[jax.Array, Any]]
    ) -> tuple["TrainState", Any]:
        """A step down the first of what `loss` returns; also gives both."""
        results, gradient = jax.value_and_grad(loss, has_aux=True)(self.weights)
        return self.apply(gradient), results
