"""A convolution whose gradient is fast on a CPU.

Inside a loop, XLA's CPU backend has a fast kernel for one order of axes alone, and JAX's own
gradient uses others. This one writes both halves of the gradient in that order.
"""

import functools

import jax

from mjxctrl.physics.transforms.platforms import on_cpu


def convolve(images: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """(batch, height, width, in) by (rows, columns, in, out), with no padding."""
    return (_with_own_gradient if on_cpu() else _plain)(images, kernel, stride)


_convolve = functools.partial(
    jax.lax.conv_general_dilated, dimension_numbers=("NHWC", "HWIO", "NHWC")
)


def _plain(images: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    return _convolve(images, kernel, (stride, stride), "VALID")


def _forward(
    images: jax.Array, kernel: jax.Array, stride: int
) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
    return _plain(images, kernel, stride), (images, kernel)


def _backward(
    stride: int, inputs: tuple[jax.Array, jax.Array], slope: jax.Array
) -> tuple[jax.Array, jax.Array]:
    (images, kernel), spread = inputs, (stride, stride)
    rows, columns = kernel.shape[:2]
    padding = [
        (size - 1, size - 1 + (side - size) % stride)
        for size, side in zip((rows, columns), images.shape[1:3], strict=True)
    ]
    # The barriers keep XLA from folding the transposes back into the convolutions.
    barrier = jax.lax.optimization_barrier
    flipped = barrier(kernel[::-1, ::-1].swapaxes(2, 3))
    of_images = _convolve(slope, flipped, (1, 1), padding, lhs_dilation=spread)
    by_channel, as_kernel = barrier((images.swapaxes(0, 3), slope.transpose(1, 2, 0, 3)))
    of_kernel = barrier(_convolve(by_channel, as_kernel, (1, 1), "VALID", rhs_dilation=spread))
    return of_images, of_kernel[:, :rows, :columns].transpose(1, 2, 0, 3)


_with_own_gradient = jax.custom_vjp(_plain, nondiff_argnums=(2,))
_with_own_gradient.defvjp(_forward, _backward)
