"""Dense layers. They act on the last axis, so on an image they are 1x1 convolutions."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import equinox as eqx
import jax
import numpy as np
from jax import Array

Arrays = TypeVar("Arrays")


def random_weights(rng: np.random.Generator, shape: tuple[int, ...], deviation: float) -> Any:
    """Drawn by NumPy, because JAX would compile a program for each shape."""
    return np.float32(deviation) * rng.standard_normal(shape, np.float32)


def zeros(*shape: int) -> Any:
    return np.zeros(shape, np.float32)


def is_layer_weight(path: Any) -> bool:
    """Whether this path in a network leads to a layer's matrix, not to a bias, offset or prior."""
    return jax.tree_util.keystr(path[-1:]) == ".weight"


def product(x: Array, matrix: Array) -> Array:
    """`x @ matrix` as one two-dimensional product, which is the kind that is fast on a CPU."""
    return (x.reshape(-1, x.shape[-1]) @ matrix).reshape(*x.shape[:-1], -1)


def written_out(arrays: Arrays) -> Arrays:
    """The same values, computed once and kept in memory, and so too their gradients.

    On a CPU, XLA would fuse a rearrangement into each thing that reads it, and then vectorise none.
    """
    return jax.lax.optimization_barrier(arrays) if jax.default_backend() == "cpu" else arrays


class Linear(eqx.Module):
    weight: Array
    bias: Array

    def __init__(
        self, rng: np.random.Generator, inputs: int, outputs: int, gain: float = 1.0
    ) -> None:
        self.weight = random_weights(rng, (inputs, outputs), gain / math.sqrt(inputs))
        self.bias = zeros(outputs)

    def __call__(self, x: Array) -> Array:
        return product(x, self.weight) + self.bias.reshape((1,) * (x.ndim - 1) + (-1,))


class Activation(eqx.Module):
    def __call__(self, x: Array) -> Array:
        return jax.nn.silu(x)


class Squash(eqx.Module):
    """To values from 0 to 1."""

    def __call__(self, x: Array) -> Array:
        return jax.nn.sigmoid(x)


class Reshape(eqx.Module):
    """Give each example this shape."""

    shape: tuple[int, ...] = eqx.field(static=True)

    def __call__(self, x: Array) -> Array:
        return x.reshape(len(x), *self.shape)


class Stack(eqx.Module):
    """Layers, one after another."""

    layers: list[Callable[[Array], Array]]

    def __call__(self, x: Array) -> Array:
        for layer in self.layers:
            x = layer(x)
        return x


class Residual(eqx.Module):
    """x + f(x), where f has two layers and starts small."""

    inner: Linear
    outer: Linear

    def __init__(self, rng: np.random.Generator, width: int, hidden: int | None = None) -> None:
        self.inner = Linear(rng, width, hidden or width)
        self.outer = Linear(rng, hidden or width, width, gain=0.3)

    def __call__(self, x: Array) -> Array:
        return x + self.outer(jax.nn.silu(self.inner(jax.nn.silu(x))))
