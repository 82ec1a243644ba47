import jax
import numpy as np
import pytest
from scipy import stats

from estimand.gradients.estimators.poisson import draw_poisson

RATES = np.float32([0, 0.05, 1, 9.5, 29.9, 30, 400])


@pytest.mark.parametrize("mapped", [False, True])
def test_counts_follow_scipys_distribution_on_both_sides_of_the_switch(mapped, agrees):
    rates, key = np.repeat(RATES, 50_000), jax.random.key(0)
    if mapped:
        counts = jax.jit(jax.vmap(draw_poisson))(jax.random.split(key, len(rates)), rates)
    else:
        counts = jax.jit(draw_poisson)(key, rates)
    for rate, own in zip(RATES, np.split(np.asarray(counts), len(RATES)), strict=True):
        edges = stats.poisson.ppf([0.002, 0.1, 0.5, 0.9, 0.998], rate).clip(0)
        assert agrees(own, rate)
        assert agrees(own[:, None] <= edges, stats.poisson.cdf(edges, rate))
