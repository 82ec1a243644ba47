"""Generators and critics, each pair described by a few numbers that a run can store."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from estimand.networks.architectures import QUIET, CropToPlanes, Pad, Shape
from estimand.networks.convolution import Downsample, Upsample
from estimand.networks.layers import Linear, Reshape, Squash, Stack, zeros

RELU_GAIN, FEW_VALUES = math.sqrt(2), 4


@dataclass(frozen=True)
class Pyramid:
    """Dense layers at the coarse end, and a strided convolution for each of `channels`.

    The channels run from the finest grid to the coarsest. With none, the networks are dense.
    """

    strides: tuple[int, ...]
    channels: tuple[int, ...]
    width: int
    depth: int

    def generator(
        self,
        rng: np.random.Generator,
        latents: int,
        shape: Shape,
        norm: bool,
        mean: ArrayLike = 0.5,
    ) -> Stack:
        """Codes to planes of logits, which start at each channel's `mean` value."""
        grid, channels = self._grid(shape), (shape[2], *self.channels)[::-1]
        layers: list[Any] = []
        for sizes in pairwise((latents, *[self.width] * self.depth)):
            if max(sizes[0], math.prod(shape)) <= FEW_VALUES:
                layers += _steps(rng, *sizes)
            else:
                layers += [Linear(rng, *sizes, RELU_GAIN), *_rectified(sizes[1], norm)]
        inputs, gain = self.width if self.depth else latents, RELU_GAIN if self.channels else QUIET
        layers += [Linear(rng, inputs, math.prod(grid) * channels[0], gain), Reshape((*grid, -1))]
        for at, sizes in enumerate(pairwise(channels), 1):
            gain = QUIET if at == len(self.channels) else RELU_GAIN
            layers += [*_rectified(sizes[0], norm), Upsample(rng, *sizes, self.strides[-at], gain)]
        bias, mean = layers[-1 if self.channels else -2].bias, np.clip(np.asarray(mean), 0.02, 0.98)
        bias[:] = np.resize(np.log(mean / (1 - mean)), len(bias))
        return Stack([*layers, CropToPlanes(*shape[:2])])

    def critic(
        self, rng: np.random.Generator, shape: Shape, outputs: int, norm: bool, waves: bool = False
    ) -> Stack:
        channels = (shape[2], *self.channels)
        layers: list[Any] = [Pad(math.prod(self.strides))]
        for at, sizes in enumerate(pairwise(channels)):
            layers += [
                Downsample(rng, *sizes, self.strides[at]),
                *_rectified(sizes[1], norm and at > 0),
            ]
        layers.append(Reshape((-1,)))
        widths = (math.prod(self._grid(shape)) * channels[-1], *[self.width] * self.depth)
        for sizes in pairwise(widths):
            if sizes[0] <= FEW_VALUES and waves:
                layers += _waves(rng, *sizes)
            else:
                layers += [Linear(rng, *sizes, RELU_GAIN), *_rectified(sizes[1], norm)]
        return Stack([*layers, Linear(rng, widths[-1], outputs, QUIET)])

    def _grid(self, shape: Shape) -> tuple[int, ...]:
        return tuple(math.ceil(side / math.prod(self.strides)) for side in shape[:2])


class Leaky(eqx.Module):
    def __call__(self, x: Array) -> Array:
        return jax.nn.leaky_relu(x, 0.2)


class Sine(eqx.Module):
    def __call__(self, x: Array) -> Array:
        return jnp.sin(x)


class BatchNorm(eqx.Module):
    """By the batch's own moments, or once `settled` by stored ones."""

    gain: Array
    shift: Array
    moments: Array
    settled: bool = eqx.field(static=True, default=False)

    def __call__(self, x: Array) -> Array:
        flat = x.reshape(-1, x.shape[-1])
        mean, variance = jnp.unstack(self.moments if self.settled else _moments(flat))
        scale = self.gain * jax.lax.rsqrt(variance + 1e-5)
        return (flat * scale[None] + (self.shift - mean * scale)[None]).reshape(x.shape)


def with_moments_of(network: Stack, x: Array) -> Stack:
    """`network`, with each batch norm holding the moments that this batch gives it."""
    layers = []
    for layer in network.layers:
        if isinstance(layer, BatchNorm):
            layer = replace(layer, moments=_moments(x.reshape(-1, x.shape[-1])), settled=True)
        layers.append(layer)
        x = layer(x)
    return Stack(layers)


def with_settled(network: Stack, settled: bool) -> Stack:
    layers = network.layers
    return Stack([replace(x, settled=settled) if isinstance(x, BatchNorm) else x for x in layers])


def _waves(rng: np.random.Generator, inputs: int, outputs: int) -> list[Any]:
    """Points in few dimensions have their modes at fine scales, which plain layers barely see."""
    layer = Linear(rng, inputs, outputs)
    layer.weight[:] *= np.geomspace(1, 15, outputs)
    layer.bias[:] = rng.uniform(0, 2 * np.pi, outputs)
    return [layer, Sine()]


def _steps(rng: np.random.Generator, inputs: int, outputs: int) -> list[Any]:
    """Steep steps, by which a generator of such points can jump the gaps between modes."""
    layer = Linear(rng, inputs, outputs, gain=30)
    layer.bias[:] = -np.sum(layer.weight * rng.normal(size=(inputs, outputs)), axis=0)
    return [layer, Squash()]


def _rectified(channels: int, norm: bool) -> list[Any]:
    moments: Any = np.stack([zeros(channels), zeros(channels) + 1])
    return [BatchNorm(zeros(channels) + 1, zeros(channels), moments)] * norm + [Leaky()]


def _moments(flat: Array) -> Array:
    mean = flat.mean(axis=0)
    return jnp.stack([mean, jnp.mean((flat - mean[None]) ** 2, axis=0)])
