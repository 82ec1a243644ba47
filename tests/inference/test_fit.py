"""The automatic fit, against posteriors that are known in closed form."""

import runpy
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpyro import deterministic, plate, sample
from numpyro.contrib.control_flow import scan
from numpyro.distributions import constraints
from scipy import special, stats

import estimand as es

EXAMPLES = Path(__file__).parents[2] / "examples"
pytestmark = pytest.mark.filterwarnings("error::estimand.UnreliableFitWarning")


def gaussian(mean, covariance):
    precision, constant = np.linalg.inv(covariance), np.linalg.slogdet(2 * np.pi * covariance)[1]
    return lambda x: -((x - mean) @ precision @ (x - mean) + constant) / 2


def test_conjugate_sites_and_their_evidence(tight):
    counts, heads, faces = np.array([3, 0, 5, 2]), 2, np.array([7, 0, 3])

    def model(counts):
        rate = sample("rate", dist.Gamma(2.0, 1.0))
        deterministic("wait", 1 / rate)
        with plate("days", len(counts)):
            sample("counts", dist.Poisson(rate), obs=counts)
        sample("heads", dist.Binomial(20, sample("bias", dist.Beta(1.0, 1.0))), obs=heads)
        sample("faces", dist.Multinomial(10, sample("die", dist.Dirichlet(np.ones(3)))), obs=faces)

    posterior = es.fit(model, data={"counts": counts})
    draws, die = posterior.sample(10_000), stats.dirichlet(1 + faces)
    assert tight(draws["rate"], stats.gamma(12, scale=0.2).mean(), stats.gamma(12, scale=0.2).std())
    assert tight(draws["bias"], stats.beta(3, 19).mean(), stats.beta(3, 19).std())
    assert tight(draws["die"], die.mean(), np.sqrt(die.var()))
    np.testing.assert_allclose(draws["wait"], 1 / draws["rate"], rtol=1e-12)
    of_counts = special.gammaln(12) - 12 * np.log(5) - special.gammaln(counts + 1).sum()
    evidence = of_counts - np.log(21) - np.log(66)
    assert abs(posterior.log_evidence.value - evidence) < min(
        0.05, 4.5 * posterior.log_evidence.stderr
    )
    assert evidence - 1 < posterior.elbo.value < evidence
    assert posterior.reliable
    assert not jax.config.jax_enable_x64


@settings(max_examples=6)
@given(st.integers(0, 10_000))
def test_no_units_offset_or_collinearity_troubles_a_gaussian(tight, seed):
    rng = np.random.default_rng(seed)
    scales, shared = 10 ** rng.uniform(-5, 5, size := rng.integers(1, 8)), rng.choice([0, 0.9999])
    covariance = np.outer(scales, scales) * (shared + (1 - shared) * np.eye(size))
    mean = scales * rng.normal(0, 100, size)
    posterior = es.fit(gaussian(mean, covariance), init=np.zeros(size))
    assert tight(posterior.sample(10_000)["x"], mean, scales)
    assert abs(posterior.log_evidence.value) < 0.05
    assert abs(posterior.elbo.value) < 0.05


def test_an_improper_prior_with_float32_data_far_from_zero(tight):
    y = jnp.asarray(1e6 + np.random.default_rng(0).normal(size=30), jnp.float32)

    def model(y):
        mean = sample("mean", dist.ImproperUniform(constraints.real, (), ()))
        sample("y", dist.Normal(mean, 1.0), obs=y)

    draws = es.fit(model, {"y": y}).sample(10_000)["mean"]
    assert draws.dtype == np.float64
    assert tight(draws, np.asarray(y, float).mean(), 30**-0.5)


def test_a_support_that_depends_on_another_latent(tight):
    def model():
        sample("lower", dist.Uniform(0, sample("upper", dist.Uniform(0, 1))))

    assert tight(es.fit(model).sample(10_000)["lower"], 1 / 4, (1 / 9 - 1 / 16) ** 0.5)


def test_latents_in_numpyros_own_scan(tight):
    def model():
        def step(before, _):
            return (after := sample("level", dist.LogNormal(jnp.log(before), 1.0))), after

        scan(step, 1.0, None, length=3)

    assert tight(np.log(es.fit(model).sample(10_000)["level"]), 0, np.sqrt([1, 2, 3]))


def test_a_pytree_with_constraints_and_data(tight):
    def log_density(values, power):
        scale = values["inner"]["scale"]
        return power * jnp.log(scale) - scale - jnp.sum(values["w"] ** 2) / 2

    init = {"w": [0, 0], "inner": {"scale": 1}}
    posterior = es.fit(
        log_density, {"power": 2}, init=init, constraints={"inner.scale": constraints.positive}
    )
    assert tight(posterior.sample(10_000)["inner.scale"], 3, 3**0.5)
    assert posterior.log_evidence.value == pytest.approx(np.log(2 * 2 * np.pi), abs=0.05)


def test_a_hard_edge_that_is_not_declared(tight):
    posterior = es.fit(lambda x: jnp.where(x > 0, -x * x / 2, -jnp.inf), init=1.0)
    assert tight(posterior.sample(10_000)["x"], stats.halfnorm.mean(), stats.halfnorm.std())


def test_neals_funnel_as_a_plain_vector_with_its_scale_last(tight):
    def log_density(x):
        return (
            dist.Normal(0, 3).log_prob(x[-1])
            + dist.Normal(0, jnp.exp(x[-1] / 2)).log_prob(x[:-1]).sum()
        )

    posterior = es.fit(log_density, init=np.zeros(10))
    x = posterior.sample(10_000)["x"]
    assert tight(x[:, -1], 0, 3)
    assert tight(x[:, :-1] * np.exp(-x[:, -1:] / 2), 0, 1)
    assert abs(posterior.log_evidence.value) < 0.05


@pytest.mark.slow
def test_the_centred_hierarchical_example_matches_quadrature(tight, tmp_path):
    example = runpy.run_path(f"{EXAMPLES}/hierarchical_model.py")
    effects, errors = example["DATA"].values()
    spreads = np.linspace(0.005, 100, 4000)
    marginals = [stats.multivariate_normal(cov=25 + np.diag(errors**2 + s**2)) for s in spreads]
    density = stats.halfcauchy(scale=5).pdf(spreads) * [each.pdf(effects) for each in marginals]
    mean = np.average(spreads, weights=density)
    sd = np.average((spreads - mean) ** 2, weights=density) ** 0.5
    assert tight(example["main"](tmp_path / "plot.png").sample(10_000)["spread"], mean, sd)


@pytest.mark.parametrize("far", [12.0, 60.0])
def test_two_modes_get_their_weights_and_a_flag(far):
    def log_density(x):
        near = np.log(0.7) + dist.Normal().log_prob(x).sum()
        return jnp.logaddexp(near, np.log(0.3) + dist.Normal(far, 0.5).log_prob(x).sum())

    with pytest.warns(es.UnreliableFitWarning, match="2 separate modes"):
        posterior = es.fit(log_density, init=np.zeros(2))
    assert np.mean(posterior.sample(10_000)["x"][:, 0] > far / 2) == pytest.approx(0.3, abs=0.02)
    assert not posterior.reliable


@pytest.mark.parametrize("wide", [10.0, 100.0])
def test_a_thin_wide_part_is_found(wide, tight):
    def log_density(x):
        return jnp.logaddexp(
            np.log(0.95) + dist.Normal().log_prob(x),
            np.log(0.05) + dist.Normal(0, wide).log_prob(x),
        )

    assert tight(
        es.fit(log_density, init=0.0).sample(10_000)["x"], 0, (0.95 + 0.05 * wide**2) ** 0.5, 0.2
    )


@pytest.mark.filterwarnings("ignore::estimand.UnreliableFitWarning")
def test_a_cauchy_is_not_taken_for_improper():
    draws = es.fit(lambda: sample("x", dist.Cauchy())).sample(10_000)["x"]
    np.testing.assert_allclose(np.percentile(draws, [25, 75]), [-1, 1], atol=0.1)


def test_mass_that_float64_cannot_reach_is_flagged():
    with pytest.warns(es.UnreliableFitWarning, match="mass of p is nearer to a bound"):
        es.fit(lambda: sample("y", dist.Binomial(10, sample("p", dist.Beta(0.05, 0.05))), obs=10))


def test_missing_observations_in_an_array_that_float32_code_has_used(tight):
    y, seen = np.array([0.3, 1.2, 9, -0.4]), np.array([True, True, False, True])
    (used := jax.jit(lambda a: (a - y).sum()))(1.0)

    def model():
        mean = sample("mean", dist.Normal())
        with plate("rows", 4):
            sample("y", dist.Normal(mean), obs=y, obs_mask=seen)

    posterior = es.fit(model)
    assert tight(posterior.sample(10_000)["mean"], 1.1 / 4, 0.5)
    evidence = stats.multivariate_normal(cov=1 + np.eye(3)).logpdf(y[seen])
    assert posterior.log_evidence.value == pytest.approx(evidence, abs=0.05)
    assert used(1.0).dtype == np.float32


CORRELATED = gaussian(np.array([5.0, -3, 0]), 0.6 + 0.4 * np.eye(3))


@pytest.mark.parametrize(
    "family", ["low-rank", "hierarchical", "full-rank", "student-t-mixture", "flow"]
)
@pytest.mark.slow
def test_each_family_that_holds_the_target_finds_it(family, tight):
    posterior = es.fit(CORRELATED, init=np.zeros(3), family=family)
    assert posterior.family == family
    assert tight(posterior.sample(10_000)["x"], [5, -3, 0], 1)
    assert posterior.elbo.value == pytest.approx(0, abs=0.1)


def test_a_family_that_cannot_hold_the_target_is_flagged():
    covariance = 0.99 + 0.01 * np.eye(20)
    with pytest.warns(es.UnreliableFitWarning, match="Let es.fit choose"):
        posterior = es.fit(
            gaussian(np.zeros(20), covariance), init=np.zeros(20), family="mean-field"
        )
    best = (
        -(np.linalg.slogdet(covariance)[1] + np.log(np.diag(np.linalg.inv(covariance))).sum()) / 2
    )
    assert posterior.elbo.value == pytest.approx(best, abs=0.2)


def test_many_groups_match_quadrature_without_a_dense_matrix(tight):
    y = np.random.default_rng(0).normal(2, 2**0.5, 600)

    def model(y):
        mean, spread = sample("mean", dist.Normal(0, 100)), sample("spread", dist.HalfNormal(100))
        sample("y", dist.Normal(sample("each", dist.Normal(mean, spread).expand([600])), 1), obs=y)

    posterior = es.fit(model, {"y": y})
    spreads = np.linspace(0.3, 2, 1000)
    density = special.softmax(-599 / 2 * np.log(1 + spreads**2) - 300 * y.var() / (1 + spreads**2))
    mean, draws = density @ spreads, posterior.sample(4000)
    assert posterior.family == "hierarchical"
    assert tight(draws["spread"], mean, (density @ (spreads - mean) ** 2) ** 0.5)
    assert tight(draws["mean"], y.mean(), (y.var() / 600) ** 0.5)


def test_the_same_seed_gives_the_same_answer():
    first, again, other = (
        es.fit(CORRELATED, init=np.zeros(3), seed=seed).sample(5)["x"] for seed in (1, 1, 2)
    )
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def flat(name, support=constraints.real):
    return sample(name, dist.ImproperUniform(support, (), ()))


@pytest.mark.parametrize(
    ("model", "names"),
    [
        (lambda: (flat("unused"), sample("fine", dist.Normal())), "in unused,"),
        (lambda: sample("y", dist.Normal(flat("a") + flat("b")), obs=1.0), "in a, b,"),
        (lambda: sample("y", dist.Normal(0, flat("s", constraints.positive)), obs=1.0), "in s,"),
        (
            lambda: sample(
                "y", dist.Bernoulli(logits=flat("w") * np.array([-1, 2])), obs=np.array([0, 1])
            ),
            "in w,",
        ),
    ],
)
def test_an_improper_posterior_is_an_error(model, names):
    with pytest.raises(es.ImproperPosteriorError, match=names):
        es.fit(model)


def observed(y):
    sample("y", dist.Gamma(sample("shape", dist.Exponential()), 1.0), obs=y)


@pytest.mark.filterwarnings("ignore:Out-of-support")
@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((observed, {"y": np.array([1.0, -2.5])}), {}, r"site 'y'\[1\].*-inf.*value -2.5.*shape ="),
        (
            (observed, {"y": np.array([np.nan, 2])}),
            {"stochastic": True},
            r"site 'y'\[0\].*value nan",
        ),
        ((lambda x: jnp.log(-1 - x**2),), {"init": 0.0}, "the log density is nan, where x ="),
        ((lambda x: jnp.sqrt(0 * x),), {"init": 0.0}, "gradient of the log density is not finite"),
        ((lambda x: -x,), {"init": np.zeros(2)}, "must return one number"),
        ((lambda: None,), {}, "no latent site"),
        ((lambda values: 0.0,), {}, "'values'.*pass init"),
        ((observed, [1.0]), {}, "data must map"),
        ((observed, {"y": 1.0}), {"family": "normal"}, "must be one of mean-field"),
        ((observed, {"y": 1.0}), {"batch_size": 5}, "needs init"),
        ((jnp.sum,), {"init": {"a": 1.0}, "constraints": {"b": constraints.positive}}, "has no"),
        ((jnp.sum,), {"init": -1.0, "constraints": {"x": constraints.positive}}, "strictly within"),
        ((jnp.sum,), {"init": np.zeros(3000), "family": "full-rank"}, "at most 2,000"),
    ],
)
def test_mistakes_are_explained(arguments, options, message):
    with pytest.raises(es.InputError, match=message):
        es.fit(*arguments, **options)


def test_point_estimates_maximise_the_evidence(tight):
    y = np.random.default_rng(0).normal(0, 3, 20)

    def model(y):
        spread = numpyro.param("spread", 1.0, constraint=constraints.positive)
        sample("y", dist.Normal(sample("each", dist.Normal(0, spread).expand([20])), 1), obs=y)

    posterior, variance = es.fit(model, {"y": y}), np.mean(y**2) - 1
    assert posterior.params["spread"] == pytest.approx(variance**0.5, rel=0.02)
    shrink = variance / (1 + variance)
    assert tight(posterior.sample(10_000)["each"], shrink * y, shrink**0.5)
