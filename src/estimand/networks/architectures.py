"""Encoders and decoders, each pair described by a few numbers that a run can store.

An encoder takes images of shape (n, height, width, channels) to (n, outputs). A decoder takes
codes of shape (n, latents) to (n, planes, height * width): whole planes keep the likelihood's
arithmetic in long contiguous runs.
"""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array

from estimand.networks.convolution import Downsample, Upsample
from estimand.networks.layers import Activation, Linear, Reshape, Residual, Stack

Shape = tuple[int, int, int]
QUIET = 0.3  # The gain of a last layer, so that the outputs start near their offsets.


@dataclass(frozen=True)
class Dense:
    """Residual dense networks, for small grey images."""

    width: int
    encoder_depth: int
    decoder_depth: int

    def encoder(self, rng: np.random.Generator, shape: Shape, outputs: int) -> Stack:
        body = self._layers(rng, math.prod(shape), self.encoder_depth, outputs, QUIET)
        return Stack([Reshape((-1,)), *body])

    def decoder(self, rng: np.random.Generator, latents: int, shape: Shape) -> Stack:
        """`shape` is (height, width, planes)."""
        body = self._layers(rng, latents, self.decoder_depth, math.prod(shape), QUIET)
        return Stack([*body, Reshape((shape[2], -1))])

    def _layers(
        self, rng: np.random.Generator, inputs: int, depth: int, outputs: int, gain: float
    ) -> list[Any]:
        blocks = [Residual(rng, self.width) for _ in range(depth)]
        last = Linear(rng, self.width, outputs, gain)
        return [Linear(rng, inputs, self.width), *blocks, Activation(), last]


@dataclass(frozen=True)
class Convolutional:
    """Strided convolutions down to a coarse grid, then residual blocks over the whole grid.

    If `local`, each cell of the grid has latents of its own, which suits photographs.
    """

    strides: tuple[int, ...]
    channels: tuple[int, ...]
    width: int
    depth: int
    local: bool

    @property
    def cell(self) -> int:
        """The side of a cell, in pixels."""
        return math.prod(self.strides)

    def grid(self, shape: Shape) -> tuple[int, int]:
        return math.ceil(shape[0] / self.cell), math.ceil(shape[1] / self.cell)

    def encoder(self, rng: np.random.Generator, shape: Shape, outputs: int) -> Stack:
        layers: list[Any] = [Pad(self.cell)]
        for stride, sizes in zip(self.strides, pairwise((shape[2], *self.channels)), strict=True):
            layers += [Downsample(rng, *sizes, stride), Activation()]
        cells, channels = math.prod(self.grid(shape)), self.channels[-1]
        if not self.local:
            body = self._dense()._layers(rng, cells * channels, self.depth, outputs, QUIET)
            return Stack([*layers, Reshape((-1,)), *body])
        blocks = [Residual(rng, outputs, self.width) for _ in range(self.depth)]
        return Stack(
            [*layers, Linear(rng, channels, outputs // cells, QUIET / 3), Reshape((-1,)), *blocks]
        )

    def decoder(self, rng: np.random.Generator, latents: int, shape: Shape) -> Stack:
        """`shape` is (height, width, planes)."""
        grid, channels = self.grid(shape), self.channels[-1]
        cells = math.prod(grid)
        if self.local:
            blocks = [Residual(rng, latents, self.width) for _ in range(self.depth)]
            layers: list[Any] = [
                *blocks,
                Reshape((*grid, -1)),
                Linear(rng, latents // cells, channels),
            ]
        else:
            body = self._dense()._layers(rng, latents, self.depth, cells * channels, 1.0)
            layers = [*body, Reshape((*grid, -1))]
        sizes = pairwise(self.channels[::-1])
        for stride, (inputs, outputs) in zip(self.strides[:0:-1], sizes, strict=True):
            layers += [Activation(), Upsample(rng, inputs, outputs, stride)]
        last = Upsample(rng, self.channels[0], shape[2], self.strides[0], QUIET / 3)
        return Stack([*layers, Activation(), last, CropToPlanes(*shape[:2])])

    def _dense(self) -> Dense:
        return Dense(self.width, self.depth, self.depth)


class Pad(eqx.Module):
    """Extend images with zeros, until `multiple` divides their height and width."""

    multiple: int = eqx.field(static=True)

    def __call__(self, x: Array) -> Array:
        rows, columns = (-side % self.multiple for side in x.shape[1:3])
        return jnp.pad(x, ((0, 0), (0, rows), (0, columns), (0, 0)))


class CropToPlanes(eqx.Module):
    """Undo `Pad`, and lay the channels out as planes."""

    height: int = eqx.field(static=True)
    width: int = eqx.field(static=True)

    def __call__(self, x: Array) -> Array:
        return to_planes(x[:, : self.height, : self.width])


def to_planes(images: Array) -> Array:
    """(n, height, width, channels) to (n, channels, height * width)."""
    return images.reshape(len(images), -1, images.shape[-1]).swapaxes(1, 2)


def from_planes(planes: Array, shape: Shape) -> Array:
    return planes.swapaxes(1, 2).reshape(len(planes), *shape)
