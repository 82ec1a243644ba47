"""A VAE's distributions, over whole numbers and in exact arithmetic."""

import math
from functools import reduce
from operator import add
from typing import Any

import jax
import numpy as np

from estimand.compression.arithmetic import exp, normal_cdf, sigmoid, softly_bounded, total
from estimand.compression.coder import Symbols
from estimand.compression.networks import exact
from estimand.models.latent import LatentModel
from estimand.models.priors import GaussianMixture

BINS, BIN_WIDTH = 1 << 16, 2.0**-8  # Of a latent. Finer bins cost only at the start of a file.
LOG_SCALES = (-8.3125, 3.0)  # Of a pixel's logistic.


class Tables:
    """Images are planes of levels, (n, channels, pixels). Codes are bins, (n, latents)."""

    def __init__(self, model: LatentModel, latents: int) -> None:
        wide: Any = jax.tree.map(lambda array: np.asarray(array, np.float64), model)
        self.shape, self.latents, self.levels = model.shape, latents, model.likelihood.levels
        self._encoder, self._decoder = exact(wide.encoder), exact(wide.decoder)
        self._likelihood = wide.likelihood
        self._means = self._log_scales = np.zeros((1, latents))
        self._logits = np.zeros(1)
        if isinstance(model.prior, GaussianMixture):
            self._means, self._logits = wide.prior.means, wide.prior.logits
            self._log_scales = softly_bounded(wide.prior.raw_log_scales, 3.0)
        self._scales = exp(self._log_scales)

    def posterior(self, planes: np.ndarray) -> Symbols:
        images = planes.swapaxes(1, 2).reshape(-1, *self.shape) / (self.levels - 1)
        means, log_scales = np.split(self._encoder(images), 2, axis=1)
        return _normal(means, exp(softly_bounded(log_scales, 8.0)))

    def components(self, count: int) -> Symbols:
        """Which of the prior's Gaussians each code comes from."""
        return _categorical(np.tile(self._logits, (count, 1)))

    def components_given(self, codes: np.ndarray) -> Symbols:
        standard = (self._centres(codes)[:, None] - self._means) / self._scales
        return _categorical(self._logits - total(standard * standard / 2 + self._log_scales))

    def prior(self, components: np.ndarray) -> Symbols:
        return _normal(self._means[components], self._scales[components])

    def decode(self, codes: np.ndarray) -> np.ndarray:
        return self._decoder(self._centres(codes)) + self._likelihood.offset

    def channel(self, outputs: np.ndarray, earlier: np.ndarray) -> Symbols:
        """The pixels of the channel that follows the `earlier` planes."""
        channel = earlier.shape[1]
        if self.levels == 2:
            logits = outputs[:, channel].ravel()
            return Symbols(len(logits), 2, lambda _, rows: sigmoid(-logits.take(rows)))
        weights, locations, log_scales = self._mixture(outputs, channel)
        for at in range(channel):
            shares, centres, _ = self._mixture(outputs, at)
            error = earlier[:, at].ravel() / 255 - reduce(add, shares * centres).clip(0, 1)
            locations = locations + self._likelihood.coupling[channel, at] * error
        sharpness = exp(-log_scales.clip(*LOG_SCALES))

        def below(edges: np.ndarray, rows: np.ndarray) -> np.ndarray:
            standard = ((edges - 0.5) / 255 - locations.take(rows, 1)) * sharpness.take(rows, 1)
            return reduce(add, weights.take(rows, 1) * sigmoid(standard))

        return Symbols(weights.shape[1], 256, below, zero_first=True)

    def _mixture(self, outputs: np.ndarray, channel: int) -> tuple[np.ndarray, ...]:
        """Weights, locations and log scales, each with a row for a component."""
        own, count = outputs[:, channel :: self.shape[2]], self._likelihood.components
        planes = own.swapaxes(0, 1).reshape(own.shape[1], -1)
        odds = np.vstack([np.ones(planes.shape[1]), exp(planes[2 * count :])])
        return odds / reduce(add, odds), planes[:count], planes[count : 2 * count]

    def _centres(self, codes: np.ndarray) -> np.ndarray:
        return (codes.reshape(-1, self.latents) - (BINS - 1) / 2) * BIN_WIDTH

    @property
    def values(self) -> int:
        return math.prod(self.shape)


def _normal(means: np.ndarray, scales: np.ndarray) -> Symbols:
    means, scales = means.ravel(), scales.ravel()

    def below(edges: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return normal_cdf(((edges - BINS / 2) * BIN_WIDTH - means.take(rows)) / scales.take(rows))

    return Symbols(len(means), BINS, below)


def _categorical(logits: np.ndarray) -> Symbols:
    counts = np.rint(exp(logits - logits.max(axis=1, keepdims=True)) * 2.0**30).cumsum(axis=1)
    size, levels = counts.shape
    return Symbols(size, levels, lambda edges, rows: counts[rows, edges - 1] / counts[rows, -1])
