"""The networks of the sequential VAE (Zhao et al., 2017): steps that each refine the last image."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from estimand.networks.architectures import Convolutional, Dense, Shape, from_planes


class ChainEncoder(eqx.Module):
    """A fresh code from the real image for each step: all the means, and then all the scales."""

    steps: Callable[[Array], Array]  # Its arrays have a first axis for the step.

    def __call__(self, images: Array) -> Array:
        outputs = jax.lax.map(lambda step: step(images), self.steps)
        halves = outputs.reshape(*outputs.shape[:2], 2, -1)
        return halves.transpose(1, 2, 0, 3).reshape(len(images), -1)


class ChainDecoder(eqx.Module):
    """Each step reads the image so far, and a gate says where its own proposal replaces that."""

    readers: Callable[[Array], Array]
    writers: Callable[[Array], Array]
    shape: Shape = eqx.field(static=True)
    planes: int = eqx.field(static=True)

    def __call__(self, codes: Array) -> Array:
        return self.stages(codes)[-1]

    def stages(self, codes: Array) -> Array:
        """The planes after each step. No gradient passes from one step to the one before."""
        count, (height, width, channels) = len(jax.tree.leaves(self.writers)[0]), self.shape

        def step(before: Array, own: Any) -> tuple[Array, Array]:
            reader, writer, code, opening = own
            seen = reader(jnp.tanh(from_planes(before[:, :channels], self.shape)))
            proposal, gate = jnp.split(writer(jnp.hstack([code, seen])), [self.planes], axis=1)
            after = before + jax.nn.sigmoid(gate + opening) * (proposal - before)
            return jax.lax.stop_gradient(after), after

        blank = jnp.zeros((len(codes), self.planes, height * width), codes.dtype)
        own = codes.reshape(len(codes), count, -1).swapaxes(0, 1)
        openings = np.array([3] + [-1] * (count - 1), "f")  # The first has nothing to keep.
        return jax.lax.scan(step, blank, (self.readers, self.writers, own, openings))[1]


def chain(
    rng: np.random.Generator,
    architecture: Dense | Convolutional,
    shape: Shape,
    planes: int,
    latents: int,
    steps: int,
) -> tuple[ChainEncoder, ChainDecoder]:
    """`latents` is the length of one step's code."""

    def stacked(make: Callable[[], Any]) -> Any:
        return jax.tree.map(lambda *parts: np.stack(parts), *(make() for _ in range(steps)))

    encoders = stacked(lambda: architecture.encoder(rng, shape, 2 * latents))
    encoders.layers[-1].bias[:, latents:] = -1.5
    readers = stacked(lambda: architecture.encoder(rng, shape, 4 * latents))
    writers = stacked(lambda: architecture.decoder(rng, 5 * latents, (*shape[:2], planes + 1)))
    return ChainEncoder(encoders), ChainDecoder(readers, writers, shape, planes)
