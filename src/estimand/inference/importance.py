"""Pareto-smoothed importance weights (Vehtari et al., 2024), and what they say of a proposal."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import softmax

from estimand.estimate import Estimate

ENOUGH_DRAWS = 2000  # Effective ones. A mean is then good to about 0.02 standard deviations.
EXACT_ENOUGH = 0.97  # An efficiency at which no mean is off by more than 0.18 of one, unweighted.
HEAVY_TAIL = 0.7


@dataclass(frozen=True, eq=False)
class Weights:
    """`logs` holds the target's log density less the proposal's, at draws from the proposal."""

    logs: np.ndarray

    @property
    def smoothed(self) -> np.ndarray:
        """They sum to 1."""
        return self._smoothing[0]

    @property
    def k_hat(self) -> float:
        """The shape of the weights' tail. From 0.5 up their variance is infinite."""
        return self._smoothing[1]

    @property
    def effective_draws(self) -> float:
        """Smoothing must not hide a few huge weights, which are mass that the proposal misses."""
        if not np.isfinite(self.logs).any():
            return 0.0
        return 1 / float(max(np.sum(self.smoothed**2), np.sum(softmax(self.logs) ** 2)))

    @property
    def efficiency(self) -> float:
        return self.effective_draws / len(self.logs)

    @property
    def sufficient(self) -> bool:
        """Whether the draws can be trusted, as they are or once they are weighted."""
        return self.efficiency >= EXACT_ENOUGH or self.effective_draws >= ENOUGH_DRAWS

    @property
    def heavy_tailed(self) -> bool:
        """Among weights that are all of a size, a high k-hat means nothing."""
        return self.k_hat > HEAVY_TAIL and self.efficiency < 0.4

    @property
    def trusted(self) -> bool:
        return self.sufficient and not self.heavy_tailed

    @property
    def log_evidence(self) -> Estimate:
        if not np.isfinite(top := self.logs.max()):
            return Estimate(-math.inf, None, "nats")
        mean = Estimate.of_mean(np.exp(self.logs - top))
        return Estimate(float(top) + math.log(mean.value), (mean.stderr or 0) / mean.value, "nats")

    @property
    def elbo(self) -> Estimate:
        finite = np.isfinite(self.logs).all()
        return Estimate.of_mean(self.logs, "nats") if finite else Estimate(-math.inf, None, "nats")

    @cached_property
    def _smoothing(self) -> tuple[np.ndarray, float]:
        count = len(self.logs)
        if not np.isfinite(self.logs).any() or np.ptp(self.logs) == 0:
            return np.full(count, 1 / count), 0.0 if np.isfinite(self.logs[0]) else math.inf
        weights, length = (
            np.exp(self.logs - self.logs.max()),
            math.ceil(min(count / 5, 3 * count**0.5)),
        )
        order = np.argsort(weights)
        tail, cut = order[-length:], weights[order[-length - 1]]
        excess = weights[tail] - cut
        if excess[-1] < 1e-6:  # All but equal, so there is no tail.
            return weights / weights.sum(), 0.0
        if excess[int(length / 4 + 0.5) - 1] < 1e-100:  # A few outweigh all the rest.
            return weights / weights.sum(), math.inf
        shape, scale = _pareto(excess)
        quantiles = scale * np.expm1(-shape * np.log1p(-(np.arange(length) + 0.5) / length)) / shape
        weights[tail] = np.minimum(1, cut + quantiles)
        return weights / weights.sum(), shape


def _pareto(excess: np.ndarray) -> tuple[float, float]:
    """The shape and scale that fit sorted excesses (Zhang and Stephens, 2009)."""
    count, points = len(excess), 30 + int(len(excess) ** 0.5)
    grid = 1 - np.sqrt(points / (np.arange(points) + 0.5))
    rates = 1 / excess[-1] + grid / (3 * excess[int(count / 4 + 0.5) - 1])
    shapes = np.log1p(-rates[:, None] * excess).mean(axis=1)
    rate = softmax(count * (np.log(-rates / shapes) - shapes - 1)) @ rates
    shape = float(np.log1p(-rate * excess).mean())
    return (count * shape + 5) / (count + 10), float(-shape / rate)  # Shrunk a little, towards 0.5.
