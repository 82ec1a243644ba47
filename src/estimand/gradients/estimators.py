"""How the gradient gets past a random draw. An estimator is a value, chosen for each site."""

import abc

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient
from numpyro.distributions import (
    Delta,
    Distribution,
    MaskedDistribution,
    TransformedDistribution,
    constraints,
)
from numpyro.distributions.constraints import Constraint

from estimand.distributions import differentiable_log_prob
from estimand.errors import GradientError


class Estimator(eqx.Module):
    """The part that every estimator plays in a program."""

    @property
    def replicas(self) -> int:
        """How many runs of the program it needs, each with a draw of its own."""
        return 1

    @abc.abstractmethod
    def draw(self, key: Array, distribution: Distribution) -> tuple[Array, Array | None]:
        """A draw, and its log probability if the gradient is to flow through that."""

    def baseline(self, costs: Array) -> Array:
        """What to subtract from the cost that follows each replica's draw (the first axis)."""
        return jnp.zeros_like(costs)


class Pathwise(Estimator):
    """Differentiate through the draw itself (Kingma and Welling, 2014).

    Unbiased, and usually of the lowest variance, if the costs are continuous in the draw.
    By naming it you vouch for that: through a comparison or a rounding it misses the jump.
    """

    def draw(self, key: Array, distribution: Distribution) -> tuple[Array, None]:
        if not distribution.has_rsample or distribution.is_discrete:
            raise GradientError(
                f"Pathwise needs a draw that is differentiable in its parameters, and that of "
                f"{type(distribution).__name__} is not. Use LeaveOneOut()."
            )
        return jnp.asarray(distribution.rsample(key)), None


class LeaveOneOut(Estimator):
    """The score-function gradient, each draw baselined by the mean cost of the others.

    Unbiased to every order, for discrete draws and discontinuous costs too (Kool et al., 2019).
    """

    num_samples: int = eqx.field(default=4, static=True)

    def __check_init__(self) -> None:
        if not isinstance(self.num_samples, int) or self.num_samples < 2:
            raise GradientError(
                f"LeaveOneOut needs a whole num_samples of at least 2, so that each draw has "
                f"another to be compared with; got {self.num_samples!r}."
            )

    @property
    def replicas(self) -> int:
        return self.num_samples

    def draw(self, key: Array, distribution: Distribution) -> tuple[Array, Array]:
        if _is_masked(distribution):
            raise GradientError(
                "A masked distribution's log_prob leaves out draws that it still makes, so their "
                "gradient would be lost. Sample without the mask, and mask the cost."
            )
        if _support_may_move(distribution):
            raise GradientError(
                f"The score function is biased where the support moves with the parameters, as "
                f"that of this {type(distribution).__name__} may. Use Pathwise() if the costs are "
                "continuous in the draw, or give the bounds as plain numbers."
            )
        value = stop_gradient(jnp.asarray(distribution.sample(key)))
        return value, differentiable_log_prob(distribution, value).sum()

    def baseline(self, costs: Array) -> Array:
        # A baseline that never sees its own draw is independent of it: no bias.
        return (costs.sum(axis=0, keepdims=True) - costs) / (len(costs) - 1)


def _support_may_move(distribution: Distribution) -> bool:
    """Whether a computed value could set a bound of the support, here or in any part of it."""
    if isinstance(distribution, Delta):
        return _is_computed(distribution.v)
    if isinstance(distribution, TransformedDistribution):
        # NumPyro calls the support of a shifted Exponential "real", so follow the chain.
        bounded = not _is_unbounded(distribution.base_dist.support)
        for transform in distribution.transforms:
            if bounded and _is_computed(transform):
                return True
            bounded = bounded or not _is_unbounded(transform.codomain)
    return _is_computed(distribution.support) or any(map(_support_may_move, _parts(distribution)))


def _parts(distribution: Distribution) -> list[Distribution]:
    """The distributions that this one is directly made from."""

    def is_part(node: object) -> bool:
        return node is not distribution and isinstance(node, Distribution)

    return list(filter(is_part, jax.tree.leaves(distribution, is_leaf=is_part)))


def _is_masked(distribution: Distribution) -> bool:
    return isinstance(distribution, MaskedDistribution) or any(
        map(_is_masked, _parts(distribution))
    )


def _is_unbounded(support: Constraint) -> bool:
    while isinstance(support, constraints.independent):
        support = support.base_constraint
    return isinstance(support, type(constraints.real))


def _is_computed(tree: object) -> bool:
    return any(
        isinstance(leaf, jax.core.Tracer) and jnp.issubdtype(leaf.dtype, jnp.floating)
        for leaf in jax.tree.leaves(tree)
    )
