"""Distributions for `Graph.sample`: all of NumPyro's, with a Bernoulli that is right at zero."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpyro.distributions
from jax import Array
from jax.typing import ArrayLike
from numpyro.distributions import Distribution, ExpandedDistribution, Independent, constraints
from numpyro.distributions.util import promote_shapes


@jax.custom_jvp
def softplus(x: Array) -> Array:
    """log(1 + exp(x)), whose derivatives are exact at 0 and need no logarithm."""
    # Both terms take the same side at 0, since a second derivative in a scan loses the rule below.
    return jnp.where(x > 0, x, 0) + jnp.log1p(jnp.exp(jnp.where(x > 0, -x, x)))


softplus.defjvp(lambda x, dx: (softplus(x[0]), dx[0] * jax.nn.sigmoid(x[0])))


@jax.custom_jvp
def _bernoulli_log_prob(on: Array, logits: Array) -> Array:
    # Measured from the likelier outcome, so that a rare one's chance is not rounded away.
    likelier = logits > 0
    return (on - likelier) * finite(logits) - jnp.log1p(
        jnp.exp(jnp.where(likelier, -logits, logits))
    )


@_bernoulli_log_prob.defjvp
def _bernoulli_slopes(at: tuple[Array, Array], changes: tuple[Array, Array]) -> tuple[Array, Array]:
    on, logits = at
    likelier = logits > 0
    odds = jnp.exp(jnp.where(likelier, -logits, logits))
    slope = on - likelier + jnp.where(likelier, odds, -odds) / (1 + odds)
    return _bernoulli_log_prob(on, logits), changes[0] * finite(logits) + changes[1] * slope


class Bernoulli(numpyro.distributions.BernoulliLogits):
    """Draws 0 or 1, from either `probs` or `logits`. `log_prob` is linear between the two."""

    def __init__(
        self,
        probs: ArrayLike | None = None,
        logits: ArrayLike | None = None,
        *,
        validate_args: bool | None = None,
    ) -> None:
        _check_one_of(self, probs, logits)
        if probs is not None:
            logits = jax.scipy.special.logit(_off_the_ends(probs, upper=True))
        super().__init__(jnp.asarray(logits, float), validate_args=validate_args)

    def log_prob(self, value: ArrayLike) -> Array:
        on, logits = promote_shapes(jnp.asarray(value, float), self.logits)
        return _bernoulli_log_prob(on, logits)


class OneHotCategorical(Distribution):
    """Draws a row of the identity matrix, from `probs` or `logits` along the last axis.

    Unlike an index, such a draw can be relaxed. `log_prob` is linear between the outcomes.
    """

    arg_constraints: ClassVar = {"logits": constraints.real_vector}
    support = constraints.multinomial(1)
    has_enumerate_support = True

    def __init__(
        self,
        probs: ArrayLike | None = None,
        logits: ArrayLike | None = None,
        *,
        validate_args: bool | None = None,
    ) -> None:
        _check_one_of(self, probs, logits)
        if probs is not None:
            logits = jnp.log(_off_the_ends(probs, upper=False))
        self.logits = jax.nn.log_softmax(finite(jnp.asarray(logits, float)))
        super().__init__(
            self.logits.shape[:-1], self.logits.shape[-1:], validate_args=validate_args
        )

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        chosen = jax.random.categorical(key, self.logits, shape=sample_shape + self.batch_shape)
        return jax.nn.one_hot(chosen, self.event_shape[0], dtype=self.logits.dtype)

    def log_prob(self, value: ArrayLike) -> Array:
        value, logits = promote_shapes(value, self.logits)
        return (value * logits).sum(axis=-1)

    def enumerate_support(self, expand: bool = True) -> Array:
        (classes,) = self.event_shape
        rows = jnp.eye(classes, dtype=self.logits.dtype)
        rows = rows.reshape(classes, *[1] * len(self.batch_shape), classes)
        return jnp.broadcast_to(rows, (classes, *self.shape())) if expand else rows

    def entropy(self) -> Array:
        return -self.log_prob(self.probs)

    @property
    def probs(self) -> Array:
        return jnp.exp(self.logits)

    mean = probs

    @property
    def variance(self) -> Array:
        return self.probs * (1 - self.probs)


def _check_one_of(distribution: Distribution, probs: object, logits: object) -> None:
    if (probs is None) == (logits is None):
        raise ValueError(f"{type(distribution).__name__} takes exactly one of probs and logits.")


def finite(logits: Array) -> Array:
    """With a huge number for infinity, which would give NaN when multiplied by 0."""
    return jnp.clip(logits, -1e30, 1e30)


def _off_the_ends(probs: ArrayLike, upper: bool) -> Array:
    """Held off 0, and perhaps 1, in value alone, so that the gradient survives there."""
    probs = jnp.asarray(probs, float)
    step = jnp.finfo(probs.dtype).eps
    inside = jnp.clip(probs, step**2, 1 - step if upper else None)
    return jax.lax.stop_gradient(inside) + (probs - jax.lax.stop_gradient(probs))


def unwrapped(distribution: Distribution) -> Distribution:
    """The distribution without the `to_event` and `expand` around it."""
    while isinstance(distribution, Independent | ExpandedDistribution):
        distribution = distribution.base_dist
    return distribution


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    return getattr(numpyro.distributions, name)
