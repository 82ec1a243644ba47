"""Images to codes and back, a block at a time, for any model."""

import numpy as np
from jax import Array

from estimand.estimate import Estimate
from estimand.models.latent import LatentModel
from estimand.training.compiling import compiled, in_blocks

RECONSTRUCTED_VALUES = 1 << 23


def encode(model: LatentModel, pixels: np.ndarray) -> np.ndarray:
    return in_blocks(lambda block, _: _encode(model, block), pixels, model.block_size)


def decode(model: LatentModel, codes: np.ndarray) -> np.ndarray:
    return in_blocks(lambda block, _: decode_block(model, block, None), codes, model.block_size)


def reconstruction_error(model: LatentModel, pixels: np.ndarray, seed: int) -> Estimate:
    """Each image's root mean square error, averaged over a few seconds' worth of images."""
    count = max(64, RECONSTRUCTED_VALUES // pixels[0].size)
    pixels = pixels[np.random.default_rng(seed).permutation(len(pixels))[:count]]
    errors = decode(model, encode(model, pixels)) - pixels.astype(np.float32)
    return Estimate.of_mean(np.sqrt(np.mean(errors**2, axis=(1, 2, 3))), "of 255")


@compiled
def _encode(model: LatentModel, pixels: Array) -> Array:
    return model.posterior(pixels / np.float32(255)).mean.reshape(len(pixels), -1)


@compiled
def decode_block(model: LatentModel, codes: Array, noise_key: Array | None) -> Array:
    return model.decode(codes, noise_key)
