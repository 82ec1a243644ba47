"""A model as inference sees it, whatever form the user gave it in."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.distributions import constraints
from numpyro.distributions.constraints import Constraint

from estimand.gradients.supports import element_support, is_unbounded

# A point maps names to values. Under this one lie all the continuous latents, unconstrained and
# flattened. Any other is a site's own name, and holds its value as the model sees it.
FREE = "<free>"
Point = dict[str, Any]


class Continuous(NamedTuple):
    shape: tuple[int, ...]  # Once unconstrained.
    bounded: bool
    capped: bool = False  # Bounded on both sides, so that its transform saturates.

    @classmethod
    def within(cls, support: Constraint, shape: tuple[int, ...]) -> "Continuous":
        support = element_support(support)
        both = hasattr(support, "lower_bound") and hasattr(support, "upper_bound")
        capped = both or isinstance(support, type(constraints.simplex))
        return cls(shape, not is_unbounded(support), capped)

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Discrete(NamedTuple):
    """Each element is one of `outcomes` whole numbers from `lowest` on, or with None, of any."""

    shape: tuple[int, ...]
    lowest: int
    outcomes: int | None


class Evaluation(NamedTuple):
    terms: dict[str, Array]  # They sum to the log density.
    values: dict[str, Array]  # Of the latent and deterministic sites.
    params: dict[str, Any]
    observed: dict[str, Array]


class Sum(NamedTuple):
    """Discrete sites that are summed out. Both functions take the unconstrained values."""

    sites: list[str]
    log_density: Callable[[dict[str, Any]], Array]
    draw: Callable[[dict[str, Any], Array], Point]


@dataclass(frozen=True)
class Model:
    """A joint density.

    Attributes:
        evaluate: From unconstrained values, values as they are, and a key that picks a minibatch.
            With None for the key, it takes all the data.
        params: The unconstrained first values of what is estimated as a point.
        start: The user's first guess, unconstrained and flattened.
    """

    evaluate: Callable[[dict[str, Any], Point, Array | None], Evaluation]
    continuous: dict[str, Continuous]
    discrete: dict[str, Discrete] = field(default_factory=dict)
    params: dict[str, Any] = field(default_factory=dict)
    start: np.ndarray | None = None
    subsampled: bool = False
    differentiable: bool = True
    summed: Sum | None = None

    @property
    def latents(self) -> list[str]:
        return [*self.continuous, *self.discrete, *(self.summed.sites if self.summed else [])]

    @property
    def dimension(self) -> int:
        return sum(site.size for site in self.continuous.values())

    @property
    def bounded(self) -> np.ndarray:
        """Which coordinates are the logarithms or logits of something."""
        return self.by_coordinate([site.bounded for site in self.continuous.values()])

    def by_coordinate(self, of_sites: list[Any]) -> np.ndarray:
        return np.repeat(of_sites, [site.size for site in self.continuous.values()])

    def terms(self, point: Point, params: Any, key: Array | None = None) -> dict[str, Array]:
        free, given = self._unpacked(point, params)
        if self.summed:
            return {"the model": self.summed.log_density(free)}
        return self.evaluate(free, given, key).terms

    def log_density(self, point: Point, params: Any, key: Array | None = None) -> Array:
        return total(self.terms(point, params, key))

    def at(self, point: Point, params: Any, key: Array) -> Evaluation:
        """On all the data. The key draws whatever was summed out."""
        free, given = self._unpacked(point, params)
        return self.evaluate(free, self.summed.draw(free, key) if self.summed else given, None)

    def _unpacked(self, point: Point, params: Any) -> tuple[dict[str, Any], Point]:
        free = jax.tree.map(jnp.asarray, dict(params))
        if FREE in point and self.continuous:
            # The gradient of a slice would be a pad, which `brief` must compile twice.
            parts = jax.lax.split(point[FREE], [site.size for site in self.continuous.values()])
            for (name, site), part in zip(self.continuous.items(), parts, strict=True):
                free[name] = part.reshape(site.shape)
        return free, {name: value for name, value in point.items() if name != FREE}


def total(terms: dict[str, Array]) -> Array:
    return sum((jnp.sum(term) for term in terms.values()), jnp.zeros(()))
