"""Log probabilities of draws, with the right gradient where NumPyro's own have a wrong one."""

import copy
from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as numpyro
from jax import Array
from jax.lax import stop_gradient
from jax.scipy.special import gammaln
from numpyro.distributions import Distribution

from estimand.distributions import Bernoulli, OneHotCategorical, unwrapped
from estimand.gradients.estimators.poisson import draw_poisson


def draw_and_score(key: Array, distribution: Distribution) -> tuple[Array, Array]:
    """A draw with no gradient, and terms that sum to its log probability."""
    element, shape = unwrapped(distribution), distribution.shape()

    def spread(parameter: Any) -> Array:
        return jnp.broadcast_to(jnp.asarray(parameter, float), shape)

    if type(element) is numpyro.Poisson:
        value = draw_poisson(key, stop_gradient(spread(element.rate)))
        return value, distribution.log_prob(value)
    if not isinstance(element, numpyro.Gamma | numpyro.Beta | numpyro.Dirichlet):
        value = stop_gradient(jnp.asarray(distribution.sample(key)))
        return value, differentiable_log_prob(distribution, value)

    # At a small concentration these draws round to 0 or 1, so it is their logs that are scored.
    if beta := isinstance(element, numpyro.Beta):
        powers = jnp.stack([spread(element.concentration1), spread(element.concentration0)], -1)
    else:
        powers = spread(element.concentration)
    logs, limits = jax.random.loggamma(key, stop_gradient(powers)), jnp.finfo(powers.dtype)
    if isinstance(element, numpyro.Gamma):
        rate = spread(element.rate)
        logs = stop_gradient(logs - jnp.log(rate))
        rest = powers * jnp.log(rate) - rate * jnp.exp(logs)
        return jnp.exp(logs).clip(limits.tiny), (powers - 1) * logs - gammaln(powers) + rest
    logs = jax.nn.log_softmax(logs)
    log_prob = ((powers - 1) * logs - gammaln(powers)).sum(-1) + gammaln(powers.sum(-1))
    return jnp.exp(logs[..., 0] if beta else logs).clip(limits.tiny, 1 - limits.eps), log_prob


def differentiable_log_prob(distribution: Distribution, value: Array) -> Array:
    """`distribution.log_prob(value)`, with the right gradient at a logit or probability of 0."""
    # Rebuilding a distribution of the user's own would lose any attribute that it does not list.
    if any(map(_needs_mending, jax.tree.leaves(distribution, is_leaf=_needs_mending))):
        distribution = jax.tree.map(_mended, distribution, is_leaf=_needs_mending)
    return distribution.log_prob(value)


def _needs_mending(part: Any) -> bool:
    by_logits = isinstance(part, Distribution) and "logits" in part.arg_constraints
    by_probs = isinstance(part, numpyro.BernoulliProbs | numpyro.CategoricalProbs)
    return (by_logits or by_probs) and not isinstance(part, Bernoulli | OneHotCategorical)


def _mended(part: Any) -> Any:
    if not _needs_mending(part):
        return part
    if isinstance(part, numpyro.BernoulliProbs):
        return Bernoulli(part.probs, validate_args=False)
    if isinstance(part, numpyro.CategoricalProbs):  # One impossible outcome makes its gradient NaN.
        logits = OneHotCategorical(part.probs, validate_args=False).logits
        return numpyro.CategoricalLogits(logits, validate_args=False)
    # NumPyro builds several log probabilities from max(x, 0) and |x|, whose derivatives disagree
    # about which side 0 is on. A logit of 1e-20 is on one side, and has the same probability.
    part = copy.copy(part)
    part.logits = part.logits + jnp.where(part.logits == 0, 1e-20, 0.0)
    return part
