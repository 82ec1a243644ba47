"""The mean, variance and running time of one gradient estimator."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from estimand.estimate import Estimate
from estimand.gradients.loss import Expectation, as_parameters

ROUNDS = 20


class Measurement(NamedTuple):
    mean: np.ndarray  # Flattened.
    variance: Estimate  # Summed over the parameters.
    seconds: Estimate  # For one gradient, once it is compiled.


def gradient_of(loss: Expectation) -> Callable[..., tuple[Any, Any]]:
    """(theta, key, state, *args) to the gradient for theta's floats, and the next state."""
    return eqx.filter_grad(loss.with_state, has_aux=True)


def flattened(tree: Any) -> np.ndarray:
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)], dtype=np.float64)


def measure(
    loss: Expectation, theta: Any, args: tuple[Any, ...], draws: int, warm_up: int, seed: int
) -> Measurement:
    """Gradients are taken one after another, as in training, and a state goes on learning.

    Memory does not grow with `draws`. A state first learns for `warm_up` calls.
    """
    theta = as_parameters(theta)
    arrays, others = eqx.partition((theta, args), eqx.is_array)

    @jax.jit
    def sums(arrays: Any, key: Array, state: Any, centre: Any, count: Array) -> Any:
        def add_one(number: Array, carry: Any) -> Any:
            state, total, squares = carry
            # Without the barrier, all that does not depend on the key would be timed only once.
            fresh, number = jax.lax.optimization_barrier((arrays, number))
            theta, args = eqx.combine(fresh, others)
            found, state = gradient_of(loss)(theta, jax.random.fold_in(key, number), state, *args)
            offset = optax.tree.sub(found, centre)  # Its square loses no digits to a large mean.
            squares = jax.tree.map(lambda sum, part: sum + part**2, squares, offset)
            return state, optax.tree.add(total, offset), squares

        zeros = optax.tree.zeros_like(centre)
        return jax.lax.fori_loop(0, count, add_one, (state, zeros, zeros))

    arrays, state, size = jax.device_put(arrays), loss.init(theta, *args), draws // ROUNDS
    first, second, *keys = jax.random.split(jax.random.key(seed), ROUNDS + 2)
    centre = jax.tree.map(  # Half precision could not hold the sums.
        lambda part: np.zeros(part.shape, jnp.promote_types(part.dtype, jnp.float32)),
        eqx.filter(theta, eqx.is_inexact_array),
    )
    state = sums(arrays, first, state, centre, warm_up if state else 0)[0]
    state, total, _ = sums(arrays, second, state, centre, size)
    centre = jax.device_put(jax.tree.map(lambda part: np.asarray(part) / size, total))

    mean, variances, times = flattened(centre), [], []
    for key in keys:
        began = time.perf_counter()
        state, total, squares = jax.block_until_ready(sums(arrays, key, state, centre, size))
        times.append((time.perf_counter() - began) / size)
        offset = flattened(total) / size
        variances.append(np.sum(flattened(squares) - size * offset**2).clip(0) / (size - 1))
        mean += offset / ROUNDS
    # The median, since another process can only make a round slower.
    seconds = Estimate(float(np.median(times)), None, "s")
    return Measurement(mean, Estimate.of_mean(np.array(variances)), seconds)
