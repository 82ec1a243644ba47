import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.stats import norm

from estimand.inference import families, flows
from estimand.inference.model import Continuous, Model
from estimand.inference.precision import in_float64
from estimand.inference.stochastic import _first_family

SITES = {
    "hubs": Continuous((2,), False),
    "a": Continuous((17,), False),
    "b": Continuous((2, 17), False),
}


@pytest.mark.parametrize("name", ["mean-field", "low-rank", "hierarchical", "full-rank", "flow"])
def test_log_prob_is_the_density_of_the_sampler(name, rng, monkeypatch):
    """By the change of variables from the noise, or for factors, by the covariance."""
    model = Model(None, SITES)
    weights, fixed = eqx.partition(
        _first_family(model, name, np.zeros(53), rng), eqx.is_inexact_array
    )
    for module in (families, flows):
        monkeypatch.setattr(module, "noise", lambda draws, size: draws)

    @jax.jit
    def both(weights, draws):
        family = eqx.combine(weights, fixed)
        point, slopes = family.sample(draws), jax.jacfwd(family.sample)(draws)
        if name == "low-rank":
            return family.log_prob(point), jax.scipy.stats.multivariate_normal.logpdf(
                point, family.loc, slopes @ slopes.T
            )
        return family.log_prob(point), norm.logpdf(draws).sum() - jnp.linalg.slogdet(slopes)[1]

    with in_float64():
        weights = jax.tree.map(lambda part: part + 0.5 * rng.normal(size=part.shape), weights)
        found, exact = both(weights, rng.normal(size=53 + 10 * (name == "low-rank")))
        assert float(found) == pytest.approx(float(exact), abs=1e-6)


def test_small_sites_are_hubs_and_long_axes_are_groups():
    hubs, groups = families.structure(Model(None, SITES))
    assert hubs.tolist() == [0, 1]
    assert groups.tolist() == [[2 + at, 19 + at, 36 + at] for at in range(17)]
