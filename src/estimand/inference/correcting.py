"""Importance sampling from a fitted proposal, made richer while its weights are poor."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from estimand.estimate import Estimate
from estimand.inference.gaussians import Fitted, Gaussian, standard_log_prob
from estimand.inference.importance import ENOUGH_DRAWS, EXACT_ENOUGH, Weights
from estimand.inference.mixtures import Mixture
from estimand.inference.target import Target, finite_or_zero

DRAWS, FIRST_LOOK, MAX_ROUNDS = 8192, 256, 8
SCOUTS = (8, 50)  # A thin, wide part of a posterior can hold most of its variance.
MAX_DRAWS, MAX_WORK, MAX_VALUES = 1 << 18, 1 << 33, 1 << 24

# From the coordinates that a mixture lives in to the target's, with the log of the volume's growth.
Forward = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray | float]]


class Sample(NamedTuple):
    """Draws of a proposal: `noise` from `mixture`, taken to `points` by `forward`."""

    forward: Forward
    mixture: Mixture
    noise: np.ndarray
    points: np.ndarray
    weights: Weights

    @property
    def good(self) -> bool:
        """Whether a richer proposal would have little to add."""
        efficiency, k_hat = self.weights.efficiency, self.weights.k_hat
        return efficiency >= 0.65 or (efficiency >= 0.55 and k_hat <= 0.5)

    @property
    def gaussian_elbo(self) -> Estimate:
        """The ELBO of a standard normal in the mixture's coordinates, from these same draws."""
        ratios = standard_log_prob(self.noise) - self.mixture.log_prob(self.noise)
        shares = softmax(ratios)
        gaps = np.where(shares > 1e-12, self.weights.logs - ratios, 0)
        if not np.isfinite(elbo := float(shares @ gaps)):
            return Estimate(-math.inf, None, "nats")
        return Estimate(elbo, float(np.linalg.norm(shares * (gaps - elbo))), "nats")


def draw(
    target: Target, forward: Forward, mixture: Mixture, rng: np.random.Generator, count: int = DRAWS
) -> Sample:
    points, log_growth = forward(noise := mixture.sample(rng, count))
    logs = target.log_density(points) + log_growth - mixture.log_prob(noise)
    return Sample(forward, mixture, noise, points, Weights(finite_or_zero(logs)))


def heavy_tailed(size: int) -> Mixture:
    """A standard Student-t. In many dimensions, very heavy tails would waste most draws."""
    return Mixture([Gaussian(np.zeros(size), np.eye(size))], np.ones(1), max(5, size / 2))


def around(target: Target, modes: list[Fitted], rng: np.random.Generator) -> Sample:
    """Draws from a Student-t on each mode. A costly target gets few, if it proves Gaussian."""
    frame, mixture = modes[0].gaussian, heavy_tailed(target.dimension)
    if target.costly and len(modes) == 1:
        normal = Mixture(mixture.components, mixture.shares, 1e6)
        look = draw(target, frame.forward, normal, rng, FIRST_LOOK)
        if look.weights.efficiency >= EXACT_ENOUGH:
            return look
    components = [
        Gaussian(frame.whitened(each.mean[None])[0], frame.whitened(frame.mean + each.root.T).T)
        for each, _, _ in modes
    ]
    shares = 0.8 * softmax(np.nan_to_num([mode.elbo for mode in modes])) + 0.2 / len(modes)
    # A logarithm that is far out can make a simulation very slow.
    widest = np.max(frame.scales * target.model.bounded)
    scouts = [scale for scale in SCOUTS if scale * widest < 3]
    mixture = Mixture(components, shares, mixture.degrees).with_scouts(scouts)
    return draw(target, frame.forward, mixture, rng)


def adapted(target: Target, sample: Sample, rng: np.random.Generator) -> Sample:
    """The best of some rounds of refitting the mixture to its own weighted draws."""
    best, mixture, idle = sample, sample.mixture, 0
    for _ in range(MAX_ROUNDS):
        if not np.isfinite(sample.weights.logs).any():
            break
        mixture = mixture.refitted(sample.noise, sample.weights.logs, rng)
        sample = draw(target, sample.forward, mixture.defended(), rng)
        idle = 0 if sample.weights.efficiency > 1.1 * best.weights.efficiency else idle + 1
        best = better(sample, best)
        if best.good or idle == 2:
            break
    return best


def better(first: Sample, second: Sample) -> Sample:
    """One that finds clearly more mass is the better, however even the other's weights are."""
    one, other = first.weights.log_evidence, second.weights.log_evidence
    if abs(one.value - other.value) > 4 * math.hypot(one.stderr or 0, other.stderr or 0):
        return first if one.value > other.value else second
    return max(first, second, key=lambda sample: (sample.good, sample.weights.efficiency))


def topped_up(target: Target, sample: Sample, rng: np.random.Generator) -> Sample:
    """With more draws from the same proposal, if an affordable number would be enough."""
    limit = min(MAX_DRAWS, MAX_VALUES // target.dimension, max(2 * DRAWS, MAX_WORK // target.work))
    while (
        weights := sample.weights
    ).efficiency < EXACT_ENOUGH and weights.effective_draws < 2 * ENOUGH_DRAWS:
        count = len(weights.logs)
        if count >= limit or weights.efficiency * limit < ENOUGH_DRAWS / 4:
            break
        wanted = np.clip(2.2 * ENOUGH_DRAWS / weights.efficiency, count + DRAWS // 2, 4 * count)
        extra = min(limit, max(DRAWS, int(wanted))) - count
        more = draw(target, sample.forward, sample.mixture, rng, extra)
        sample = sample._replace(
            noise=np.concatenate([sample.noise, more.noise]),
            points=np.concatenate([sample.points, more.points]),
            weights=Weights(np.concatenate([weights.logs, more.weights.logs])),
        )
    return sample
