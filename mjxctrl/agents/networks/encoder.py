"""From images to a vector, as in the Control Suite's paper (Tassa et al. 2018, arXiv 1801.00690).

3x3 convolutions with ELU, by default two, the first of stride 2; then a dense layer, layer norm and
tanh.
"""

import dataclasses
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from mjxctrl.agents.algorithms.experience import PixelObservation
from mjxctrl.agents.networks.convolution import convolve
from mjxctrl.agents.networks.layers import Weights
from mjxctrl.agents.settings import (
    Count,
    CountOrZero,
    Strides,
    Switch,
)
from mjxctrl.errors import UsageError


@dataclasses.dataclass(frozen=True, kw_only=True)
class Encoder:
    """The settings of an agent that sees pixels. Its policy and its critic have an encoder each.

    With `shared_convolutions` the critic alone trains them, and the policy holds a copy.
    `random_shift` is the most pixels by which an image is moved, each way, before it is learnt from
    (Kostrikov et al. 2020, arXiv 2004.13649).
    """

    shape: tuple[int, ...]  # (frames, height, width, 3)
    history: int  # The steps that the frames span, if each step's are also the next one's; or 1.
    strides: Strides = (2, 1)
    channels: Count = 32
    encoded_size: Count = 50
    shared_convolutions: Switch = True
    random_shift: CountOrZero = 0

    def check(self) -> None:
        _, height, width, _ = self.shape
        least = 1  # The side of which the convolutions leave one pixel.
        for stride in reversed(self.strides):
            least = (least - 1) * stride + 3
        if (side := min(height, width)) < least:
            raise UsageError(
                f"An agent needs images of at least {least} pixels a side; got {height} by "
                f"{width}. Use larger images, or fewer strides than {list(self.strides)}."
            )
        if self.random_shift >= side:
            raise UsageError(
                f"random_shift must be less than the image's side, {side}; got {self.random_shift}."
            )

    def attach(self, head: Weights, key: jax.Array) -> Weights:
        """The weights of a new encoder, and of the network that follows it."""
        first_key, second_key = jax.random.split(key)
        blank = jnp.zeros(self.shape)
        maps, convolutions = self._convolutions().init_with_output(first_key, blank)
        projection = _Projection(self.encoded_size).init(second_key, maps)
        return {"convolutions": convolutions, "projection": projection, "head": head}

    def __call__(
        self, weights: Weights, observation: PixelObservation, is_policy: bool
    ) -> jax.Array:
        """The features, followed by the code of the pixels."""
        maps: Any = self._convolutions().apply(weights["convolutions"], observation.pixels)
        if is_policy and self.shared_convolutions:
            maps = jax.lax.stop_gradient(maps)
        code: Any = _Projection(self.encoded_size).apply(weights["projection"], maps)
        if not observation.features.shape[-1]:  # ONNX cannot reshape an empty array.
            return code
        return jnp.concatenate([observation.features, code], -1)

    def shift(self, observation: PixelObservation, key: jax.Array) -> PixelObservation:
        """Moves each stack of a batch as a whole, and repeats the edge into the gap."""
        if not (most := self.random_shift):
            return observation

        def move(stack: jax.Array, corner: jax.Array) -> jax.Array:
            padded = jnp.pad(stack, [(0, 0), (most, most), (most, most), (0, 0)], "edge")
            return jax.lax.dynamic_slice(padded, (0, corner[0], corner[1], 0), stack.shape)

        corners = jax.random.randint(key, (len(observation.pixels), 2), 0, 2 * most + 1)
        return observation._replace(pixels=jax.vmap(move)(observation.pixels, corners))

    def working_bytes(self) -> int:
        """The least that learning from one stack takes: it and two layers' maps, as floats."""
        frames, height, width, colours = self.shape
        return 4 * height * width * (frames * colours + self.channels // 2)

    def _convolutions(self) -> "_Convolutions":
        return _Convolutions(self.channels, self.strides)


class _Convolutions(nn.Module):
    channels: int
    strides: tuple[int, ...]

    @nn.compact
    def __call__(self, pixels: jax.Array) -> jax.Array:
        *batch, frames, height, width, colours = pixels.shape
        x = jnp.moveaxis(pixels, -4, -2).reshape(-1, height, width, frames * colours)
        for i, stride in enumerate(self.strides):
            shape = 3, 3, x.shape[-1], self.channels
            kernel = self.param(f"kernel{i}", nn.initializers.lecun_normal(), shape, float)
            bias = self.param(f"bias{i}", nn.initializers.zeros, self.channels, float)
            x = _elu(convolve(x, kernel, stride) + bias)
        return jax.lax.collapse(x.reshape(*batch, *x.shape[1:]), len(batch))


class _Projection(nn.Module):
    size: int

    @nn.compact
    def __call__(self, maps: jax.Array) -> jax.Array:
        x = nn.Dense(self.size, name="dense", param_dtype=float)(maps)
        return jnp.tanh(nn.LayerNorm(name="norm", param_dtype=float)(x))


def _elu(x: jax.Array) -> jax.Array:
    """`jax.nn.elu` calls `expm1`, which on a CPU takes as long as the convolution before it."""
    return jnp.where(x > 0, x, jnp.exp(jnp.where(x > 0, 0, x)) - 1)
