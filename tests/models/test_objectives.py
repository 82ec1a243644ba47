import jax
import jax.numpy as jnp
import pytest

from estimand.models.objectives import Bound
from estimand.runs.family import Own
from estimand.runs.recipe import Facts
from estimand.runs.settings import Settings
from estimand.runs.vae.building import build_vae
from estimand.runs.vae.recipe import choose_recipe


def test_the_engine_adds_no_arithmetic_to_the_elbo(bars):
    pixels, key = bars.pixels[:128], jax.random.key(0)
    vae = build_vae(choose_recipe(Settings(), Facts((8, 8, 1), 600, binary=False)), pixels, Own())

    def by_hand(vae, key):
        images = vae.likelihood.observe(key, pixels)
        q = vae.posterior(images)
        codes = q.loc + q.scale * jax.random.normal(key, q.loc.shape)
        terms = vae.terms(images, jax.lax.stop_gradient(q), codes[None])
        return jnp.mean(terms.distortion + terms.rate)

    def flops(loss):
        return jax.jit(jax.grad(loss)).lower(vae, key).compile().cost_analysis()["flops"]

    on_the_engine = flops(lambda vae, key: Bound()(vae, None, key, pixels)[0])
    assert 0 < on_the_engine == pytest.approx(flops(by_hand), rel=0.01)
