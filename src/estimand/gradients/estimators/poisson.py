"""Poisson draws that stay quick in a map, where each has a key of its own.

JAX's sampler splits its key at every turn of two loops. Inversion needs one uniform draw.
"""

import jax
import jax.numpy as jnp
from jax import Array

INVERTED_BELOW = 30.0


def draw_poisson(key: Array, rate: Array) -> Array:
    """A count for each `rate`, by walking up its distribution function if the rate is small."""
    small = rate < INVERTED_BELOW
    negligible = jnp.finfo(rate.dtype).eps / 16

    def going(state: tuple[Array, Array, Array]) -> Array:
        count, mass, left = state
        # Rounding may leave the masses short of one, so the far tail ends the walk too.
        return small & (left >= mass) & ((count < rate) | (mass > negligible))

    def step(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        (count, mass, left), on = state, going(state)
        after = count + 1, mass * rate / (count + 1).astype(rate.dtype), left - mass
        return jax.tree.map(lambda new, old: jnp.where(on, new, old), after, state)

    uniform = jax.random.uniform(key, rate.shape, rate.dtype)
    start = jnp.zeros(rate.shape, int), jnp.exp(-rate), uniform
    counts = jax.lax.while_loop(lambda state: going(state).any(), step, start)[0]

    def with_large(state: tuple[Array, Array]) -> tuple[Array, Array]:
        # By the state, or XLA would lift the whole draw out of the loop.
        large = jax.random.poisson(jax.random.fold_in(key, state[0]), rate)
        return jnp.zeros((), bool), jnp.where(small, state[1], large)

    # A loop of one turn at most: under vmap, a cond would run its branch whether needed or not.
    return jax.lax.while_loop(lambda state: state[0], with_large, (~small.all(), counts))[1]
