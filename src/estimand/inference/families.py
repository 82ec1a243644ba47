"""Families of distributions over the unconstrained coordinates, for stochastic gradients to fit.

Each is `loc + exp(log_scale) * shape`, and the shape has no units. So one step size suits them all.
"""

import abc
import math
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import solve_triangular
from jax.scipy.stats import norm

from estimand.inference.model import Model

RANK, SMALL_SITE, MAX_HUBS, MAX_COLUMNS = 10, 16, 32, 8


class Family(eqx.Module):
    loc: Any
    log_scale: Any

    def sample(self, key: Array) -> Array:
        return self.loc + jnp.exp(self.log_scale) * self.draw_shape(key)

    def log_prob(self, point: Array) -> Array:
        return (
            self.score_shape((point - self.loc) * jnp.exp(-self.log_scale)) - self.log_scale.sum()
        )

    @abc.abstractmethod
    def draw_shape(self, key: Array) -> Array: ...

    @abc.abstractmethod
    def score_shape(self, shape: Array) -> Array: ...


def noise(key: Array, size: int) -> Array:
    return jax.random.normal(key, (size,), jnp.float32).astype(float)  # At half the cost.


def unit_triangle(entries: Array) -> Array:
    """Its rows are scaled down by their length, so that noisy entries do not add up."""
    size = entries.shape[-1]
    return jnp.tril(entries, -1) / math.sqrt(max(1, size)) + jnp.broadcast_to(
        jnp.eye(size), entries.shape
    )


def untangled(entries: Array, values: Array) -> Array:
    return solve_triangular(unit_triangle(entries), values, lower=True, unit_diagonal=True)


class MeanField(Family):
    def draw_shape(self, key: Array) -> Array:
        return noise(key, len(self.loc))

    def score_shape(self, shape: Array) -> Array:
        return norm.logpdf(shape).sum()


class FullRank(Family):
    triangle: Any

    @classmethod
    def of(cls, mean: np.ndarray, root: np.ndarray) -> "FullRank":
        lower = np.linalg.qr(root.T).R.T
        lower *= np.sign(np.diag(lower))
        scales = np.diag(lower)
        return cls(
            mean, np.log(scales), np.tril(lower / scales[:, None], -1) * math.sqrt(len(mean))
        )

    @property
    def root(self) -> np.ndarray:
        return np.exp(self.log_scale)[:, None] * np.asarray(unit_triangle(self.triangle))

    def draw_shape(self, key: Array) -> Array:
        return unit_triangle(self.triangle) @ noise(key, len(self.loc))

    def score_shape(self, shape: Array) -> Array:
        return norm.logpdf(untangled(self.triangle, shape)).sum()


class LowRank(Family):
    """Independent noise, plus a few factors that all the coordinates share."""

    factors: Any

    def draw_shape(self, key: Array) -> Array:
        draws, rank = noise(key, sum(self.factors.shape)), len(self.factors)
        return draws[rank:] + draws[:rank] @ self.factors / math.sqrt(rank)

    def score_shape(self, shape: Array) -> Array:
        factors = self.factors / math.sqrt(len(self.factors))
        root = jnp.linalg.cholesky(jnp.eye(len(factors)) + factors @ factors.T)
        explained = solve_triangular(root, factors @ shape, lower=True)
        return norm.logpdf(shape).sum() + explained @ explained / 2 - jnp.log(jnp.diag(root)).sum()


class Hierarchical(Family):
    """Learnt non-centring: a few hubs set the mean and the log scale of every other coordinate.

    The hubs are jointly Gaussian. Coordinates that belong to the same group are correlated too.

    Attributes:
        hubs: Their positions.
        groups: The positions in each group, one group to a row.
    """

    hubs: np.ndarray
    groups: np.ndarray
    among_hubs: Any
    within_groups: Any
    means: Any
    log_scales: Any

    @classmethod
    def for_model(cls, model: Model, loc: np.ndarray, log_scale: np.ndarray) -> "Hierarchical":
        hubs, groups = structure(model)
        count, (rows, columns) = len(hubs), groups.shape
        slopes = np.zeros((count, len(loc)))
        triangles = np.zeros((count, count)), np.zeros((columns, columns, rows))
        return cls(loc, log_scale, hubs, groups, *triangles, slopes, slopes)

    def draw_shape(self, key: Array) -> Array:
        draws = noise(key, len(self.loc))
        drivers = draws[self.hubs]
        mean, log_scale = self._given(drivers)
        shape = mean + jnp.exp(log_scale) * self._mixed(draws, +1)
        return shape.at[self.hubs].set(unit_triangle(self.among_hubs) @ drivers)

    def score_shape(self, shape: Array) -> Array:
        drivers = untangled(self.among_hubs, shape[self.hubs])
        mean, log_scale = self._given(drivers)
        draws = self._mixed((shape - mean) * jnp.exp(-log_scale), -1)
        draws = draws.at[self.hubs].set(drivers)
        return norm.logpdf(draws).sum() - log_scale.at[self.hubs].set(0).sum()

    def _given(self, drivers: Array) -> tuple[Array, Array]:
        drivers /= math.sqrt(max(1, len(drivers)))
        return drivers @ self.means, drivers @ self.log_scales / 4

    def _mixed(self, values: Array, sign: int) -> Array:
        """With part of each group's earlier members added to its later ones, or taken out."""
        if len(columns := list(jnp.unstack(values[self.groups.T]))) < 2:
            return values
        pairs = [(later, earlier) for later in range(len(columns)) for earlier in range(later)]
        for later, earlier in pairs[::-sign]:
            columns[later] += sign * self.within_groups[later, earlier] * columns[earlier]
        return values.at[self.groups.T].set(jnp.stack(columns))


def structure(model: Model) -> tuple[np.ndarray, np.ndarray]:
    """The hubs are the small sites. The groups are a long axis that several columns share."""
    ends = np.cumsum([site.size for site in model.continuous.values()])
    sites = [
        np.arange(end - site.size, end).reshape(site.shape)
        for site, end in zip(model.continuous.values(), ends, strict=True)
    ]
    hubs: list[int] = []
    columns: dict[int, list[np.ndarray]] = {}
    for site in sorted(sites, key=np.size):
        if site.size <= min(SMALL_SITE, MAX_HUBS - len(hubs)):
            hubs += site.ravel().tolist()
        elif site.size <= MAX_COLUMNS * max(site.shape, default=1):
            site = np.moveaxis(np.atleast_1d(site), np.argmax(site.shape or 1), -1)
            columns.setdefault(site.shape[-1], []).extend(site.reshape(-1, site.shape[-1]))
    widest = max(columns.values(), key=np.size, default=[np.zeros(0, int)])
    return np.array(hubs, int), np.stack(widest[:MAX_COLUMNS], axis=1)


def in_matrices(model: Model) -> np.ndarray:
    """Which coordinates belong to a site with two long axes, such as a layer's weights."""
    sites = model.continuous.values()
    return model.by_coordinate(
        [site.size > MAX_COLUMNS * max(site.shape, default=1) for site in sites]
    )


def is_network(model: Model) -> bool:
    """Whether most coordinates do. No family holds such a posterior, so the cheapest will serve."""
    return model.dimension > 0 and bool(in_matrices(model).mean() > 0.5)
