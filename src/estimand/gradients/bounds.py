"""Bounds that average importance weights over several draws."""

import math
from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

Aux = TypeVar("Aux")


def log_mean_exp(log_weights: Array) -> Array:
    """The log of the mean weight, over the first axis."""
    return jax.nn.logsumexp(log_weights, axis=0) - math.log(len(log_weights))


def bounds_without_each(log_weights: Array) -> Array:
    """`log_mean_exp` with each log weight in turn replaced by the mean of the others."""
    own, rows = jnp.eye(len(log_weights), dtype=bool), log_weights[:, None]
    others = jnp.where(own, 0, rows).sum(axis=0, keepdims=True) / (len(log_weights) - 1)
    return log_mean_exp(jnp.where(own, others, rows))


def doubly_reparameterised_bound(
    log_weights: Callable[[Array], tuple[Array, Aux]], draws: Array, q_power: ArrayLike = 1.0
) -> tuple[Array, Aux]:
    """The importance-weighted bound of Burda et al. (2016), with DReG gradients.

    `draws` are pathwise, of shape (samples, ..., dimensions). `log_weights(draws)` returns
    log p - q_power * log q, of shape (samples, ...), with the gradient to q's own parameters
    stopped, and anything else. The first derivative is unbiased, and its signal for q does not
    fade as the samples grow (Tucker et al., 2019). With one sample this is sticking-the-landing.
    """
    if len(draws) == 1:
        log_weight, aux = log_weights(draws)
        return log_weight[0], aux
    draws, receipt = _scale_gradient_later(draws)
    log_weight, aux = log_weights(draws)
    shares = jax.lax.stop_gradient(jax.nn.softmax(log_weight, axis=0))
    return _send(log_mean_exp(log_weight), receipt, 1 - q_power + q_power * shares), aux


# Each draw's gradient must be scaled by its weight, which is known only after the draw is used.
# The weight travels back to it as the cotangent of a receipt, which saves a second forward pass.
@jax.custom_vjp
def _scale_gradient_later(draws: Array) -> tuple[Array, Array]:
    return draws, jnp.zeros(draws.shape[:-1], draws.dtype)


@jax.custom_vjp
def _send(bound: Array, receipt: Array, scales: Array) -> Array:
    return bound


_scale_gradient_later.defvjp(
    lambda draws: (_scale_gradient_later(draws), None),
    lambda _, cotangents: (cotangents[0] * cotangents[1][..., None],),
)
_send.defvjp(
    lambda bound, receipt, scales: (bound, scales),
    lambda scales, cotangent: (cotangent, scales, None),
)
