import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.stats import norm

from estimand.gradients.bounds import doubly_reparameterised_bound, log_mean_exp

THETA = jnp.array([0.4, -0.3, 0.8])  # q's mean and log scale, and the likelihood's slope


def gradients(samples, q_power, count):
    """DReG's and the plain pathwise gradient's, on the same noise."""

    def log_weights(z, theta, q):
        log_q = norm.logpdf(z, q[0], jnp.exp(q[1]))
        return (norm.logpdf(1.5, theta[2] * z) + q_power * (norm.logpdf(z) - log_q)).sum(-1)

    def dreg(theta, noise):
        z, q = theta[0] + jnp.exp(theta[1]) * noise, jax.lax.stop_gradient(theta)
        return doubly_reparameterised_bound(lambda z: (log_weights(z, theta, q), None), z, q_power)[
            0
        ]

    def plain(theta, noise):
        return log_mean_exp(log_weights(theta[0] + jnp.exp(theta[1]) * noise, theta, theta))

    noise = jax.random.normal(jax.random.key(0), (count, samples, 1))
    return [
        np.asarray(jax.jit(jax.vmap(jax.grad(f), (None, 0)))(THETA, noise)) for f in (dreg, plain)
    ]


@pytest.mark.parametrize(("samples", "q_power"), [(1, 1.0), (1, 3.0), (5, 1.0), (5, 0.3)])
def test_dreg_has_the_mean_of_the_plain_gradient(samples, q_power, agrees):
    dreg, plain = gradients(samples, q_power, 200_000)
    assert agrees(dreg - plain, 0)
    assert not agrees(1.2 * dreg[:, 0] - plain[:, 0], 0)


def test_dreg_has_far_less_variance_with_many_samples():
    dreg, plain = gradients(64, 1.0, 2000)
    assert dreg[:, 0].var() < plain[:, 0].var() / 100
