"""A normalising flow on top of a fitted Gaussian, whose last layer learns to undo funnels."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from estimand.inference.families import Family, FullRank, noise, unit_triangle, untangled
from estimand.inference.gaussians import Gaussian
from estimand.inference.target import Target

WIDTH, MAX_HUBS, PROBES = 32, 8, 2048


class Flow(Family):
    """A Gaussian, then affine couplings (Dinh et al., 2017), then a linear map.

    The last coupling is conditioned on the hubs, which set the scale of other coordinates. Its
    log scales are free to grow in a line, as they do down a funnel.

    Attributes:
        order: The coordinates with the hubs first. The linear map is triangular in that order.
        frame: The fitted Gaussian's part of that map, which stays as it is.
        kept: For each coupling, the coordinates that it leaves alone and is conditioned on.
    """

    order: np.ndarray
    frame: Any
    kept: np.ndarray
    base: FullRank
    couplings: dict[str, Any]
    outer: Any

    @classmethod
    def around(cls, gaussian: Gaussian, hubs: np.ndarray, rng: np.random.Generator) -> "Flow":
        size = len(gaussian.mean)
        order = np.concatenate([hubs, np.setdiff1d(np.arange(size), hubs)]).astype(int)
        frame, at = FullRank.of(gaussian.mean[order], gaussian.root[order]), np.arange(size)
        kept = np.array([at % 2 == 0, at % 2 == 1, at < (len(hubs) or size // 2)])
        couplings = {
            "hidden": rng.standard_normal((len(kept), size, WIDTH)),
            "hidden_bias": rng.standard_normal((len(kept), WIDTH)),
            "output": np.zeros((len(kept), WIDTH, 2 * size)),
            "direct": np.zeros((len(kept), size, size)),
        }
        base = FullRank(np.zeros(size), np.zeros(size), np.zeros((size, size)))
        log_scale = frame.log_scale[np.argsort(order)]
        return cls(
            gaussian.mean, log_scale, order, frame.triangle, kept, base, couplings, base.triangle
        )

    def forward(self, draws: Array) -> tuple[Array, Array]:
        """From standard normal draws to a point, with the log of how much the volume grew."""
        shape, log_growth = self._shape(draws)
        return self.loc + jnp.exp(self.log_scale) * shape, log_growth + self.log_scale.sum()

    def draw_shape(self, key: Array) -> Array:
        return self._shape(noise(key, len(self.loc)))[0]

    def score_shape(self, shape: Array) -> Array:
        inner = untangled(
            self.outer, untangled(jax.lax.stop_gradient(self.frame), shape[self.order])
        )
        inner, log_growth = self._coupled(inner, reverse=True)
        return self.base.log_prob(inner) - log_growth

    def _shape(self, draws: Array) -> tuple[Array, Array]:
        base = self.base
        inner = base.loc + jnp.exp(base.log_scale) * (unit_triangle(base.triangle) @ draws)
        inner, log_growth = self._coupled(inner, reverse=False)
        shape = unit_triangle(jax.lax.stop_gradient(self.frame)) @ (
            unit_triangle(self.outer) @ inner
        )
        return shape[jnp.argsort(self.order)], log_growth + base.log_scale.sum()

    def _coupled(self, values: Array, reverse: bool) -> tuple[Array, Array]:
        def couple(values: Array, layer: Any) -> tuple[Array, Array]:
            kept, last, weights = layer
            inputs = jnp.where(kept, values, 0) / jnp.sqrt(jnp.maximum(1, kept.sum()))
            hidden = jnp.tanh(inputs @ weights["hidden"] + weights["hidden_bias"])
            shift, log_scale = jnp.split(hidden @ weights["output"] / WIDTH, 2)
            log_scale = jnp.where(kept, 0, log_scale + last * (inputs @ weights["direct"]) / 2)
            shift = jnp.where(kept, 0, shift)
            moved = (
                (values - shift) * jnp.exp(-log_scale)
                if reverse
                else shift + values * jnp.exp(log_scale)
            )
            return moved, log_scale.sum()

        last = jnp.arange(len(self.kept)) == len(self.kept) - 1
        values, growths = jax.lax.scan(
            couple, values, (self.kept, last, self.couplings), reverse=reverse
        )
        return values, growths.sum()


def find_hubs(target: Target, gaussian: Gaussian, rng: np.random.Generator) -> np.ndarray:
    """The coordinates on which the size of the others' gradients depends: a funnel's scales."""
    draws = rng.standard_normal((max(PROBES, 8 * target.dimension), target.dimension))
    values, gradients = target.with_gradient(gaussian.forward(draws)[0])
    if (usable := np.isfinite(values)).mean() < 0.5:
        return np.zeros(0, int)
    sizes = np.log(np.abs(gradients[usable] - np.median(gradients[usable], axis=0)) + 1e-300)
    sizes = (sizes - sizes.mean(axis=0)) / (sizes.std(axis=0) + 1e-300)
    # A regression on each coordinate with the others held fixed, in standard errors.
    directions = gaussian.whitened(gaussian.mean + np.diag(gaussian.scales))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    effects = directions @ draws[usable].T @ sizes / math.sqrt(usable.sum())
    np.fill_diagonal(effects, 0)
    scores = np.sum(effects**2 * (np.abs(effects) > 4.5), axis=1)
    scores[scores < scores.max() / 50] = 0
    # A constrained site of one or two elements is most often a scale, whether or not it shows yet.
    sites = target.model.continuous.values()
    scores[target.model.by_coordinate([site.bounded and site.size <= 2 for site in sites])] = np.inf
    hubs = np.argsort(-scores, kind="stable")[: min(MAX_HUBS, target.dimension - 1)]
    return hubs[scores[hubs] > 0]
