"""Strided convolutions and their transposes: one set of weights, and two ways to compute.

The kernel is twice as wide as the stride. Cut the image into blocks one stride wide, and each
output then depends on a 2x2 window of blocks, which is one matrix product and a few shifts. XLA's
CPU convolutions are about ten times slower than that. On an accelerator they are kept.
"""

import math

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from estimand.networks.layers import product, random_weights, zeros

CORNERS = [(0, 0), (0, 1), (1, 0), (1, 1)]


class Downsample(eqx.Module):
    """(n, height, width, inputs) to (n, height / stride, width / stride, outputs)."""

    weight: Array  # (stride * stride * inputs, 4 corners * outputs)
    bias: Array
    stride: int = eqx.field(static=True)

    def __init__(self, rng: np.random.Generator, inputs: int, outputs: int, stride: int) -> None:
        block = stride * stride * inputs
        self.weight = random_weights(rng, (block, 4 * outputs), 1.5 / math.sqrt(4 * block))
        self.bias = zeros(outputs)
        self.stride = stride

    def __call__(self, x: Array) -> Array:
        convolve = convolve_by_product if jax.default_backend() == "cpu" else convolve_natively
        return convolve(x, self.weight, self.stride) + self.bias[None, None, None]


class Upsample(eqx.Module):
    """(n, height, width, inputs) to (n, height * stride, width * stride, outputs)."""

    weight: Array  # That of the Downsample from `outputs` to `inputs`, whose transpose this is.
    bias: Array
    stride: int = eqx.field(static=True)

    def __init__(
        self, rng: np.random.Generator, inputs: int, outputs: int, stride: int, gain: float = 1.5
    ) -> None:
        shape = (stride * stride * outputs, 4 * inputs)
        self.weight = random_weights(rng, shape, gain / math.sqrt(4 * inputs))
        self.bias = zeros(outputs)
        self.stride = stride

    def __call__(self, x: Array) -> Array:
        convolve = convolve_by_product if jax.default_backend() == "cpu" else convolve_natively
        count, height, width, _ = x.shape
        shape = (count, height * self.stride, width * self.stride, len(self.bias))
        transposed = jax.linear_transpose(
            lambda fine: convolve(fine, self.weight, self.stride),
            jax.ShapeDtypeStruct(shape, x.dtype),
        )
        return transposed(x)[0] + self.bias[None, None, None]


def convolve_natively(x: Array, weight: Array, stride: int) -> Array:
    inputs = x.shape[-1]
    kernel = weight.reshape(stride, stride, inputs, 2, 2, -1).transpose(3, 0, 4, 1, 2, 5)
    return jax.lax.conv_general_dilated(
        x,
        kernel.reshape(2 * stride, 2 * stride, inputs, -1),
        window_strides=(stride, stride),
        padding=[(stride // 2, stride // 2)] * 2,
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
    )


def convolve_by_product(x: Array, weight: Array, stride: int) -> Array:
    count, height, width, _ = x.shape
    height, width, margin = height // stride, width // stride, (stride // 2, stride // 2)
    blocks = (
        jnp.pad(x, ((0, 0), margin, margin, (0, 0)))
        .reshape(count, height + 1, stride, width + 1, -1)
        .swapaxes(2, 3)
        .reshape(count, height + 1, width + 1, -1)
    )
    block, outputs = len(weight), weight.shape[1] // 4
    # The window makes four copies of one side of the product. Make them of the narrower side.
    if block < outputs:
        windows = [blocks[:, i : i + height, j : j + width] for i, j in CORNERS]
        by_corner = weight.reshape(block, 4, outputs).swapaxes(0, 1).reshape(-1, outputs)
        return product(jnp.concatenate(windows, axis=-1), by_corner)
    parts = jnp.split(product(blocks, weight), 4, axis=-1)
    first, *rest = (
        part[:, i : i + height, j : j + width] for part, (i, j) in zip(parts, CORNERS, strict=True)
    )
    return sum(rest, first)
