"""The two models that gradient estimators are timed on, whose costs are negative ELBOs."""

import jax
import jax.numpy as jnp
import numpy as np
import optax

import estimand as es
from estimand.distributions import Bernoulli, Normal

PRIOR, SHIFT, LATENTS, BATCH = 0.3, 2.0, 200, 100


def independent(g, theta, data, estimator=None):
    """Each of the data is Normal, about SHIFT times a Bernoulli latent of its own."""

    def element(g, inputs):
        logit, x = inputs
        q = Bernoulli(logits=logit)
        z = g.sample("z", q, estimator)
        joint = Bernoulli(PRIOR).log_prob(z) + Normal(SHIFT * z, 1.0).log_prob(x)
        g.cost("negative elbo", q.log_prob(z) - joint)

    g.map("data", element, (theta["logits"], data))


def independent_problem():
    rng = np.random.default_rng(0)
    data = SHIFT * (rng.random(100) < PRIOR) + rng.normal(size=100)
    return {"logits": np.float32(rng.normal(size=100))}, np.float32(data)


def image_cost(theta, logits, z, image):
    likelihood = Bernoulli(logits=z @ theta["decoder"] + theta["decoder_bias"])
    rate = Bernoulli(logits=logits).log_prob(z) - Bernoulli(logits=theta["prior"]).log_prob(z)
    return rate.sum() - likelihood.log_prob(image).sum()


def encode(theta, images):
    return images @ theta["encoder"] + theta["encoder_bias"]


def belief_network(g, theta, images, estimator=None):
    """A linear sigmoid belief network, with a linear encoder."""

    def element(g, inputs):
        logits, image = inputs
        z = g.sample("z", Bernoulli(logits=logits), estimator)
        g.cost("negative elbo", image_cost(theta, logits, z, image))

    g.map("images", element, (encode(theta, images), images))


def belief_problem(mnist, steps):
    """The parameters after some steps of Adam, and batches of binarised images."""
    rng = np.random.default_rng(0)
    grey = es.load_images(mnist).pixels[:20_000].reshape(-1, BATCH, 784) / 255
    batches = np.float32(rng.random(grey.shape) < grey)
    theta = {
        "encoder": rng.normal(0, 0.02, (784, LATENTS)),
        "encoder_bias": np.zeros(LATENTS),
        "decoder": rng.normal(0, 0.02, (LATENTS, 784)),
        "decoder_bias": jax.scipy.special.logit(grey.mean(axis=(0, 1)).clip(1e-3)),
        "prior": rng.normal(0, 0.02, LATENTS),
    }
    theta, adam = jax.tree.map(jnp.float32, theta), optax.adam(2e-3)

    @jax.jit
    def step(theta, moments, number, images):
        gradient = jax.grad(es.expectation(belief_network))(theta, jax.random.key(number), images)
        updates, moments = adam.update(gradient, moments)
        return optax.apply_updates(theta, updates), moments

    moments = adam.init(theta)
    for number in range(steps):
        theta, moments = step(theta, moments, number, batches[number % len(batches)])
    return jax.device_get(theta), batches
