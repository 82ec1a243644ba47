"""A linear path round a convolutional encoder and decoder, fixed at the principal components.

From random weights, gradient descent takes many epochs to find the fine detail that principal
components of patches give at once. With this path a VAE starts as probabilistic PCA, and its
networks learn what that misses. Every patch is an example, so a few dozen images are enough.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

EXAMPLES_A_LATENT = 4


class PatchEncoder(eqx.Module):
    network: Callable[[Array], Array]
    analysis: Array  # (values in a patch, latents in a cell), to coefficients of unit variance
    whitening: Array  # (latents, latents), which takes out the correlation between cells
    log_scales: Array
    side: int = eqx.field(static=True)

    def __call__(self, images: Array) -> Array:
        fixed = jax.lax.stop_gradient((self.analysis, self.whitening))
        means = (cut(images, self.side, jnp) @ fixed[0]).reshape(len(images), -1) @ fixed[1]
        cells = self.network(images).reshape(len(images), -1, 2, self.analysis.shape[1])
        shifts, log_scales = (part.reshape(means.shape) for part in jnp.unstack(cells, axis=2))
        return jnp.concatenate([means + shifts, self.log_scales[None] + log_scales], axis=1)


class PatchDecoder(eqx.Module):
    network: Callable[[Array], Array]
    synthesis: Array
    colouring: Array
    side: int = eqx.field(static=True)
    shape: tuple[int, int, int] = eqx.field(static=True)

    def __call__(self, codes: Array) -> Array:
        synthesis, colouring = jax.lax.stop_gradient((self.synthesis, self.colouring))
        coefficients = codes @ colouring
        patches = coefficients.reshape(-1, len(synthesis)) @ synthesis
        locations, channels = paste(patches, self.side, self.shape), self.shape[2]
        planes = self.network(coefficients)
        return planes + jnp.pad(locations, ((0, 0), (0, planes.shape[1] - channels), (0, 0)))


def with_principal_patches(
    encoder: Any, decoder: Any, images: np.ndarray, spread: float, side: int, latents: int
) -> tuple[PatchEncoder, PatchDecoder]:
    """Add the path to both networks. The encoder is given centred `images` over `spread`."""
    images = images / np.float32(spread)
    patches = cut(images, side, np)
    cells = len(patches) // len(images)
    variances, directions = np.linalg.eigh((patches.T @ patches).astype(float) / len(patches))
    kept = latents // cells
    deviations = np.sqrt(variances[-kept:].clip(1e-4))
    directions, noise = directions[:, -kept:], np.sqrt(variances[:-kept].mean().clip(1e-4))
    analysis, synthesis = directions / deviations, (spread * directions * deviations).T

    correlation = _correlation(images, side, analysis.astype(np.float32), latents)
    variances, axes = np.linalg.eigh(correlation)
    colouring, whitening = ((axes * variances**power) @ axes.T for power in (0.5, -0.5))
    # The best diagonal posterior of this linear-Gaussian model.
    precisions = 1 + colouring**2 @ np.tile(deviations / noise, cells) ** 2
    analysis, whitening, log_scales, synthesis, colouring = (
        part.astype(np.float32)
        for part in (analysis, whitening, -np.log(precisions) / 2, synthesis, colouring)
    )
    _, height, width, channels = images.shape
    return (
        PatchEncoder(encoder, analysis, whitening, log_scales, side),
        PatchDecoder(decoder, synthesis, colouring, side, (height, width, channels)),
    )


def _correlation(images: np.ndarray, side: int, analysis: np.ndarray, latents: int) -> np.ndarray:
    """Between all the cells' coefficients. Few images lean on moved copies of themselves."""

    def of(views: Iterable[np.ndarray]) -> np.ndarray:
        coefficients = np.concatenate([cut(view, side, np) @ analysis for view in views])
        coefficients = coefficients.reshape(-1, latents)
        return (coefficients.T @ coefficients).astype(float) / len(coefficients)

    count = len(images)
    copies = min(64, math.ceil(EXAMPLES_A_LATENT * latents / count))
    moved = of(islice(_moved_copies(images), copies))
    # The floor keeps a direction that the examples happen to miss from being blown up.
    floor = 0.01 + 0.2 * latents / (copies * count)
    return (count * of([images]) + latents * moved) / (count + latents) + floor * np.eye(latents)


def _moved_copies(images: np.ndarray) -> Iterator[np.ndarray]:
    """Shifted and mirrored copies: more examples of how neighbouring cells go together."""
    _, height, width, _ = images.shape
    rng = np.random.default_rng(0)
    while True:
        rows, columns = (
            np.pad(np.arange(side), side // 2, "reflect")[rng.integers(side) :][:side]
            for side in (height, width)
        )
        yield images[:, rows][:, :, columns[:: rng.choice([-1, 1])]]


def cut(images: Any, side: int, numpy: Any) -> Any:
    """(n, height, width, channels) to (n * cells, channels * side * side), padded with zeros."""
    count, height, width, channels = images.shape
    padded = numpy.pad(images, ((0, 0), (0, -height % side), (0, -width % side), (0, 0)))
    grid = padded.reshape(count, padded.shape[1] // side, side, -1, side, channels)
    return grid.transpose(0, 1, 3, 5, 2, 4).reshape(-1, channels * side * side)


def paste(patches: Any, side: int, shape: tuple[int, int, int]) -> Any:
    """Undo `cut`, to planes of shape (n, channels, height * width)."""
    height, width, channels = shape
    rows, columns = math.ceil(height / side), math.ceil(width / side)
    grid = patches.reshape(-1, rows, columns, channels, side, side).transpose(0, 3, 1, 4, 2, 5)
    whole = grid.reshape(-1, channels, rows * side, columns * side)
    return whole[..., :height, :width].reshape(-1, channels, height * width)
