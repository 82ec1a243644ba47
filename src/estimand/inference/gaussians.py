"""A full-rank Gaussian, and natural-gradient steps on its ELBO.

The steps work in the Gaussian's own whitened coordinates, so nothing depends on the units.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from estimand.inference.target import Target

MAX_STEPS, SETTLED = 80, 2e-3  # Nats of KL divergence between one step and the next.
LOG_TWO_PI = math.log(2 * math.pi)


@dataclass(frozen=True, eq=False)
class Gaussian:
    mean: np.ndarray
    root: np.ndarray  # Any matrix whose product with its transpose is the covariance.

    @classmethod
    def of(cls, mean: np.ndarray, covariance: np.ndarray) -> "Gaussian":
        """From a covariance that rounding may have left short of positive."""
        scales = np.sqrt(np.abs(np.diag(covariance))).clip(1e-100, 1e100)
        variances, axes = np.linalg.eigh(np.nan_to_num(covariance / np.outer(scales, scales)))
        return cls(mean, scales[:, None] * axes * np.sqrt(variances.clip(1e-14)))

    @cached_property
    def log_det(self) -> float:
        return float(np.linalg.slogdet(self.root)[1])

    @property
    def scales(self) -> np.ndarray:
        return np.linalg.norm(self.root, axis=1)

    @property
    def entropy(self) -> float:
        return self.log_det + len(self.mean) * (1 + LOG_TWO_PI) / 2

    def whitened(self, points: np.ndarray) -> np.ndarray:
        return (points - self.mean) @ self._inverse.T

    def forward(self, noise: np.ndarray) -> tuple[np.ndarray, float]:
        """Points, and the log of how much their volume grew."""
        return self.mean + noise @ self.root.T, self.log_det

    def log_prob(self, points: np.ndarray) -> np.ndarray:
        return standard_log_prob(self.whitened(points)) - self.log_det

    @cached_property
    def _inverse(self) -> np.ndarray:
        return np.linalg.inv(self.root / self.scales[:, None]) / self.scales


class Fitted(NamedTuple):
    gaussian: Gaussian
    elbo: float
    settled: bool


def standard_log_prob(noise: np.ndarray) -> np.ndarray:
    return -(np.sum(noise**2, axis=1) + noise.shape[1] * LOG_TWO_PI) / 2


def balanced_noise(rng: np.random.Generator, target: Target) -> np.ndarray:
    """Antithetic draws whose covariance is exactly 1, so that a Gaussian target takes one step."""
    size = target.dimension
    pairs = size + 2 if target.costly or not target.model.differentiable else max(64, 2 * size)
    half = np.linalg.qr(rng.standard_normal((pairs, size)))[0] * math.sqrt(pairs)
    return np.concatenate([half, -half])


def refine(target: Target, gaussian: Gaussian, noise: np.ndarray) -> Fitted:
    """With the noise fixed the ELBO is an ordinary function, and a step that lowers it is cut."""

    def judge(gaussian: Gaussian) -> tuple[float, np.ndarray]:
        values, gradients = target.with_gradient(gaussian.forward(noise)[0])
        return float(values.mean()) + gaussian.entropy, gradients @ gaussian.root

    elbo, gradients = judge(gaussian)
    for _ in range(20):
        if np.isfinite(elbo):
            break
        elbo, gradients = judge(gaussian := Gaussian(gaussian.mean, gaussian.root / 4))
    rate = 1.0
    for _ in range(MAX_STEPS):
        hessian = -gradients.T @ noise / len(noise)
        if not np.isfinite(elbo) or not np.isfinite(hessian).all():
            break
        curvatures, axes = np.linalg.eigh((hessian + hessian.T) / 2)
        slopes = gradients.mean(axis=0) @ axes
        while True:
            # Where the target is flat or convex, the variance grows tenfold at the most.
            precisions = 1 + rate * (np.maximum(curvatures, 0.1) - 1)
            shift = rate * slopes / precisions
            divergence = np.sum(shift**2 + 1 / precisions - 1 + np.log(precisions)) / 2
            if not divergence > SETTLED * rate:
                return Fitted(gaussian, elbo, True)
            root = gaussian.root @ (axes / np.sqrt(precisions)) @ axes.T
            proposal = Gaussian(gaussian.mean + gaussian.root @ (axes @ shift), root)
            new_elbo, new_gradients = judge(proposal)
            if new_elbo > elbo:
                break
            if (rate := rate / 4) < 1e-30:
                return Fitted(gaussian, elbo, True)
        gain, gaussian, elbo, gradients = new_elbo - elbo, proposal, new_elbo, new_gradients
        if gain < SETTLED * rate:
            return Fitted(gaussian, elbo, True)
        rate = min(1.0, 4 * rate)
    return Fitted(gaussian, elbo, False)
