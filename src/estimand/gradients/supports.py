"""What a distribution's own structure says about its draws."""

import math
from typing import Any

import jax
from numpyro.distributions import (
    Delta,
    Distribution,
    MaskedDistribution,
    TransformedDistribution,
    constraints,
)
from numpyro.distributions.constraints import Constraint

from estimand.gradients.ranges import Range


def support_bounds(distribution: Distribution) -> list[Any]:
    """Every value that could set a bound of the support, here or in any part of it."""
    if isinstance(distribution, Delta):
        return [distribution.v]
    bounds = jax.tree.leaves(distribution.support)
    if isinstance(distribution, TransformedDistribution):
        # NumPyro calls the support of a shifted Exponential "real", so follow the chain.
        bounded = not is_unbounded(distribution.base_dist.support)
        for transform in distribution.transforms:
            bounds += jax.tree.leaves(transform) if bounded else []
            bounded = bounded or not is_unbounded(transform.codomain)
    return bounds + [bound for part in _parts(distribution) for bound in support_bounds(part)]


def fixed_range(distribution: Distribution) -> Range:
    """Limits on every element of a draw, where the support gives them as plain numbers."""
    support = element_support(distribution.support)
    if isinstance(support, type(constraints.simplex)):
        return Range.between(0, 1)
    low, high = (getattr(support, name, None) for name in ("lower_bound", "upper_bound"))
    return Range.between(
        low if isinstance(low, int | float) else -math.inf,
        high if isinstance(high, int | float) else math.inf,
    )


def scores_what_it_draws(distribution: Distribution) -> bool:
    """Whether `log_prob` is the density of what `sample` gives."""
    censored = type(distribution).__module__.endswith(".censored")
    own = not censored and not isinstance(distribution, MaskedDistribution)
    return own and all(map(scores_what_it_draws, _parts(distribution)))


def declares_its_gradient(distribution: Distribution) -> bool:
    """Whether `has_rsample` speaks for the sampler. A subclass can inherit a True that does not."""
    author = next(kind for kind in type(distribution).__mro__ if "sample" in vars(kind))
    declared = {"has_rsample", "reparametrized_params", "rsample"} & set(vars(author))
    own = bool(declared) or author.__module__.startswith("numpyro.")
    return own and all(map(declares_its_gradient, _parts(distribution)))


def _parts(distribution: Distribution) -> list[Distribution]:
    """The distributions that this one is directly made from."""

    def is_part(node: object) -> bool:
        return node is not distribution and isinstance(node, Distribution)

    return list(filter(is_part, jax.tree.leaves(distribution, is_leaf=is_part)))


def element_support(support: Constraint) -> Constraint:
    """The support without the `independent` around it."""
    while isinstance(support, constraints.independent):
        support = support.base_constraint
    return support


def is_unbounded(support: Constraint) -> bool:
    return isinstance(element_support(support), type(constraints.real))
