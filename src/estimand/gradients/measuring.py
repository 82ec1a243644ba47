"""The mean, variance and running time of one gradient estimator."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from estimand.estimate import Estimate
from estimand.gradients.loss import Expectation, as_parameters

ROUNDS = 20


class Measurement(NamedTuple):
    mean: np.ndarray  # Flattened.
    variance: Estimate  # Summed over the parameters.
    seconds: Estimate  # For one gradient, once it is compiled.


def flat_gradient(loss: Expectation, theta: Any) -> Callable[..., tuple[Array, Any]]:
    """(theta's arrays, key, state, *args) to the flattened gradient and the next state."""

    def gradient(arrays: Any, key: Array, state: Any, *args: Any) -> tuple[Array, Any]:
        of_theta = eqx.filter_grad(loss.with_state, has_aux=True)
        found, state = of_theta(eqx.combine(arrays, theta), key, state, *args)
        return ravel_pytree(found)[0], state

    return gradient


def measure(
    loss: Expectation, theta: Any, args: tuple[Any, ...], draws: int, warm_up: int, seed: int
) -> Measurement:
    """Gradients are taken one after another, as in training, and a state goes on learning.

    Memory does not grow with `draws`. A state first learns for `warm_up` calls.
    """
    theta = as_parameters(theta)
    gradient, state = flat_gradient(loss, theta), loss.init(theta, *args)
    arrays, others = eqx.partition((theta, args), eqx.is_array)

    @jax.jit
    def sums(arrays: Any, key: Array, state: Any, centre: Array, count: Array) -> Any:
        def add_one(number: Array, carry: Any) -> Any:
            state, total, squares = carry
            # Without the barrier, all that does not depend on the key would be timed only once.
            (weights, data), number = jax.lax.optimization_barrier((arrays, number))
            args = eqx.combine(data, others[1])
            found, state = gradient(weights, jax.random.fold_in(key, number), state, *args)
            offset = found - centre  # Its square loses no digits to a large mean.
            return state, total + offset, squares + jnp.vdot(offset, offset)

        zeros = jnp.zeros_like(centre)
        return jax.lax.fori_loop(0, count, add_one, (state, zeros, zeros.sum()))

    arrays, keys = jax.device_put(arrays), jax.random.split(jax.random.key(seed), ROUNDS + 2)
    size, centre = (
        draws // ROUNDS,
        jnp.zeros_like(ravel_pytree(eqx.filter(theta, eqx.is_inexact_array))[0]),
    )
    state = sums(arrays, keys[-2], state, centre, warm_up if state else 0)[0]
    state, total, _ = sums(arrays, keys[-1], state, centre, size)
    centre = jax.block_until_ready(total / size)

    offset, variances, times = np.zeros(len(centre)), [], []
    for key in list(keys[:ROUNDS]):
        began = time.perf_counter()
        state, total, squares = jax.block_until_ready(sums(arrays, key, state, centre, size))
        times.append((time.perf_counter() - began) / size)
        mean = np.asarray(total, np.float64) / size
        variances.append(max(0, float(squares) - size * float(mean @ mean)) / (size - 1))
        offset += mean / ROUNDS
    # The median, since another process can only make a round slower.
    seconds = Estimate(float(np.median(times)), None, "s")
    return Measurement(np.asarray(centre) + offset, Estimate.of_mean(np.array(variances)), seconds)
