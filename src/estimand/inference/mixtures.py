"""A mixture of Student-t distributions, fitted to weighted draws by EM (Cappé et al., 2008)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln, logsumexp, softmax

from estimand.inference.gaussians import Gaussian

MAX_COMPONENTS, EM_STEPS, EM_DRAWS = 8, 6, 4096
LEAST_SHARE, WIDE_SHARE, SCOUT_SHARE = 1e-3, 0.1, 0.03


@dataclass(frozen=True)
class Mixture:
    """Each component is given by the Gaussian with its centre and scale matrix."""

    components: list[Gaussian]
    shares: np.ndarray
    degrees: float

    def sample(self, rng: np.random.Generator, count: int) -> np.ndarray:
        noise = rng.standard_normal((count, len(self.components[0].mean)))
        noise /= np.sqrt(rng.chisquare(self.degrees, (count, 1)) / self.degrees)
        parts = np.split(noise, np.cumsum(rng.multinomial(count, self.shares))[:-1])
        points = [each.forward(part)[0] for each, part in zip(self.components, parts, strict=True)]
        return np.concatenate(points)

    def log_prob(self, points: np.ndarray) -> np.ndarray:
        return logsumexp(self._by_component(points)[0], axis=0)

    def refitted(self, points: np.ndarray, logs: np.ndarray, rng: np.random.Generator) -> "Mixture":
        """Closer to draws with these log weights, in as many components as they can support."""
        size = points.shape[1]
        weights = _tempered(logs, min(len(logs) / 4, 100 + 10 * size))
        effective = 1 / np.sum(weights**2)
        rows, counts = np.unique(rng.choice(len(logs), 2 * EM_DRAWS, p=weights), return_counts=True)
        points, weights = points[rows], counts / counts.sum()
        mixture, wanted = self, min(MAX_COMPONENTS, effective // (20 + size * size / 2))
        for _ in range(int(min(wanted - len(self.components), len(self.components) + 2))):
            mixture = mixture._split(points, weights)
        for _ in range(EM_STEPS):
            mixture = mixture._stepped(points, weights, effective)
        return mixture

    def defended(self) -> "Mixture":
        """With a wide component beside the others, so that no region goes unvisited for long."""
        centre = self.shares @ [each.mean for each in self.components]
        parts = [np.column_stack([each.root, each.mean - centre]) for each in self.components]
        covariance = np.tensordot(self.shares, [part @ part.T for part in parts], 1)
        wide = Gaussian.of(centre, covariance * (1 + 4 / math.sqrt(len(centre))))
        return self._with(wide, WIDE_SHARE)

    def with_scouts(self, scales: Sequence[float]) -> "Mixture":
        """With a few draws at these multiples of its first component's size."""
        mixture, first = self, self.components[0]
        for scale in scales:
            mixture = mixture._with(Gaussian(first.mean, scale * first.root), SCOUT_SHARE)
        return mixture

    def _with(self, component: Gaussian, share: float) -> "Mixture":
        shares = np.append(self.shares * (1 - share), share)
        return Mixture([*self.components, component], shares, self.degrees)

    def _by_component(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log of each component's part of the density, and the squared distances to it."""
        size, degrees = points.shape[1], self.degrees
        whitened = (each.whitened(points) for each in self.components)
        distances = np.array([np.einsum("ij,ij->i", part, part) for part in whitened])
        constants = np.log(self.shares) - [each.log_det for each in self.components]
        constants += gammaln((degrees + size) / 2) - gammaln(degrees / 2)
        constants -= size / 2 * math.log(degrees * math.pi)
        return constants[:, None] - (degrees + size) / 2 * np.log1p(distances / degrees), distances

    def _stepped(self, points: np.ndarray, weights: np.ndarray, effective: float) -> "Mixture":
        logs, distances = self._by_component(points)
        owned, size = softmax(logs, axis=0) * weights, points.shape[1]
        pulls = owned * (self.degrees + size) / (self.degrees + distances)
        components, shares = [], []
        for old, share, pull in zip(self.components, owned.sum(axis=1), pulls, strict=True):
            if share > LEAST_SHARE:
                centred = points - (mean := pull @ points / pull.sum())
                # The old shape counts as some draws, which keeps a thin component from collapsing.
                kept = (size + 5) / (size + 5 + share * effective)
                scatter = (centred.T * pull) @ centred / share
                components.append(
                    Gaussian.of(mean, (1 - kept) * scatter + kept * old.root @ old.root.T)
                )
                shares.append(share)
        return Mixture(components, np.array(shares) / sum(shares), self.degrees)

    def _split(self, points: np.ndarray, weights: np.ndarray) -> "Mixture":
        """The largest component in two, along the direction in which its draws are most skewed."""
        at = int(np.argmax(self.shares))
        old, owned = (
            self.components[at],
            softmax(self._by_component(points)[0], axis=0)[at] * weights,
        )
        noise = old.whitened(points)
        noise -= owned @ noise / owned.sum()
        direction = (owned * np.minimum(np.sum(noise**2, axis=1), 9 * noise.shape[1])) @ noise
        step = old.root @ direction / (np.linalg.norm(direction) + 1e-300) * 0.7
        halves = [Gaussian(old.mean + sign * step, old.root) for sign in (-1, 1)]
        components = [*self.components[:at], *self.components[at + 1 :], *halves]
        return Mixture(
            components,
            np.append(np.delete(self.shares, at), [self.shares[at] / 2] * 2),
            self.degrees,
        )


def _tempered(logs: np.ndarray, wanted: float) -> np.ndarray:
    """The weights, flattened until enough draws count. The fit then moves only part of the way."""
    for power in 0.8 ** np.arange(40):
        if 1 / np.sum((weights := softmax(power * logs)) ** 2) >= wanted:
            break
    return weights
