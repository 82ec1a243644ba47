"""The chance of a grey level under a logistic, and its derivatives.

On photographs this is half of a training step if written plainly. Here the value and both
derivatives share four exponentials, one division and one logarithm.
"""

import math

import jax
import jax.numpy as jnp
from jax import Array

LEVEL = 1 / 255
# 1 - exp(-x) cancels for small x, where its series is exact in float32 and cheaper than expm1.
SERIES_BELOW, SERIES = 0.25, [(-1) ** k / math.factorial(k + 1) for k in range(6)]


@jax.custom_jvp
def log_level_probability(value: Array, location: Array, log_scale: Array) -> Array:
    """The log of a logistic's mass within half a level of `value`. The ends take the tails."""
    return _with_slopes(value, location, log_scale)[0]


@log_level_probability.defjvp
def _changed(at: tuple[Array, ...], changes: tuple[Array, ...]) -> tuple[Array, Array]:
    found, by_location, by_log_scale = _with_slopes(*at)
    return found, by_location * (changes[1] - changes[0]) + by_log_scale * changes[2]


def _with_slopes(value: Array, location: Array, log_scale: Array) -> tuple[Array, Array, Array]:
    """As sigmoid(upper) * sigmoid(-lower) * (1 - exp(-width)), in which nothing cancels."""
    width = LEVEL * jnp.exp(-log_scale)
    upper = ((value - location) / LEVEL + 0.5) * width
    lower = upper - width
    lowest, highest = value < LEVEL / 2, value > 1 - LEVEL / 2
    # Each sigmoid is 1 / (1 + odds), times those odds if its edge is on the far side of the centre.
    upper_far, lower_far = ~highest & (upper <= 0), ~lowest & (lower > 0)
    upper_odds = jnp.where(highest, 0, jnp.exp(jnp.where(upper > 0, -upper, upper)))
    lower_odds = jnp.where(lowest, 0, jnp.exp(jnp.where(lower > 0, -lower, lower)))
    gap = jnp.where(lowest | highest, 1, _one_less_decay(width))

    inverse = 1 / ((1 + upper_odds) * (1 + lower_odds) * gap)
    tails = jnp.where(upper_far, upper, 0) - jnp.where(lower_far, lower, 0)
    by_upper = jnp.where(upper_far, 1, upper_odds) * (1 + lower_odds) * gap * inverse
    by_lower = -jnp.where(lower_far, 1, lower_odds) * (1 + upper_odds) * gap * inverse
    by_width = (1 - gap) * (1 + upper_odds) * (1 + lower_odds) * inverse
    return (
        tails + jnp.log(gap * gap * inverse),
        -(by_upper + by_lower) * width / LEVEL,
        -(by_upper * upper + by_lower * lower + by_width * width),
    )


def _one_less_decay(x: Array) -> Array:
    series = jnp.zeros_like(x)
    for coefficient in SERIES[::-1]:
        series = x * (coefficient + series)
    return jnp.where(x < SERIES_BELOW, series, 1 - jnp.exp(-x))
