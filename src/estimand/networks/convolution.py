"""Strided convolutions and their transposes: one set of weights, and two ways to compute.

The kernel is twice as wide as the stride. Cut the image into strips as tall as the kernel and half
as wide, and each output is the sum of two neighbouring strips' products with the kernel's halves:
one matrix product, with only two copies of each value. XLA's CPU convolutions take about ten
times as long. On an accelerator they are kept.
"""

import math

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from estimand.networks.layers import product, random_weights, written_out, zeros


class Downsample(eqx.Module):
    """(n, height, width, inputs) to (n, height / stride, width / stride, outputs)."""

    weight: Array  # (kernel row, column in its half, input) by (left or right half, output)
    bias: Array
    stride: int = eqx.field(static=True)

    def __init__(self, rng: np.random.Generator, inputs: int, outputs: int, stride: int) -> None:
        strip = 2 * stride * stride * inputs
        self.weight = random_weights(rng, (strip, 2 * outputs), 1.5 / math.sqrt(2 * strip))
        self.bias = zeros(outputs)
        self.stride = stride

    def __call__(self, x: Array) -> Array:
        return convolve(x, self.weight, self.stride) + self.bias[None, None, None]


class Upsample(eqx.Module):
    """(n, height, width, inputs) to (n, height * stride, width * stride, outputs)."""

    weight: Array  # That of the Downsample from `outputs` to `inputs`, whose transpose this is.
    bias: Array
    stride: int = eqx.field(static=True)

    def __init__(
        self, rng: np.random.Generator, inputs: int, outputs: int, stride: int, gain: float = 1.5
    ) -> None:
        shape = (2 * stride * stride * outputs, 2 * inputs)
        self.weight = random_weights(rng, shape, gain / math.sqrt(4 * inputs))
        self.bias = zeros(outputs)
        self.stride = stride

    def __call__(self, x: Array) -> Array:
        count, height, width, _ = x.shape
        shape = (count, height * self.stride, width * self.stride, len(self.bias))
        transposed = jax.linear_transpose(
            lambda fine: convolve(fine, self.weight, self.stride),
            jax.ShapeDtypeStruct(shape, x.dtype),
        )
        return transposed(x)[0] + self.bias[None, None, None]


def convolve(x: Array, weight: Array, stride: int) -> Array:
    lowering = _by_product if jax.default_backend() == "cpu" else _natively
    return lowering(x, weight, stride)


def _natively(x: Array, weight: Array, stride: int) -> Array:
    inputs = x.shape[-1]
    kernel = weight.reshape(2 * stride, stride, inputs, 2, -1).transpose(0, 3, 1, 2, 4)
    return jax.lax.conv_general_dilated(
        x,
        kernel.reshape(2 * stride, 2 * stride, inputs, -1),
        window_strides=(stride, stride),
        padding=[(stride // 2, stride // 2)] * 2,
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
    )


def _by_product(x: Array, weight: Array, stride: int) -> Array:
    count, height, width, _ = x.shape
    height, width, margin = height // stride, width // stride, (stride // 2, stride // 2)
    padded = jnp.pad(written_out(x), ((0, 0), margin, margin, (0, 0)))
    rows = padded.reshape(count, height + 1, stride, width + 1, -1)
    strips = [rows[:, top : top + height, row] for top in (0, 1) for row in range(stride)]
    left, right = jnp.split(product(jnp.concatenate(strips, axis=-1), weight), 2, axis=-1)
    return left[:, :, :-1] + right[:, :, 1:]
