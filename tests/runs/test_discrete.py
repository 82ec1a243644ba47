import itertools

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import estimand as es
from estimand.gradients.loss import Expectation
from estimand.gradients.planning import make_plan
from estimand.gradients.survey import survey
from estimand.metrics.codes import active_units
from estimand.models.objectives import Bound
from estimand.runs.estimators import code_estimator
from estimand.runs.family import Own
from estimand.runs.recipe import Facts
from estimand.runs.scoring import score_images
from estimand.runs.settings import BINARY_ONLY, DISCRETE, ESTIMATORS, Settings
from estimand.runs.vae.building import build_vae
from estimand.runs.vae.learning import vae_learner
from estimand.runs.vae.recipe import choose_recipe
from estimand.training.descent import Clock

KEY = jax.random.key(0)
PIXELS = np.uint8(255 * np.random.default_rng(0).integers(2, size=(4, 2, 2, 1)))
CODES = {
    "bernoulli-vae": np.float32(list(itertools.product((0, 1), repeat=2))),
    "categorical-vae": np.float32(list(itertools.product(np.eye(3), repeat=2))),
}


def tiny(model, **settings):
    categories = 3 if model == "categorical-vae" else None
    settings = Settings(model=model, epochs=1, latents=2, categories=categories, **settings)
    recipe = choose_recipe(settings, Facts((2, 2, 1), 400, binary=settings.likelihood is None))
    return build_vae(recipe, PIXELS, Own()), recipe


def every_code(vae, model, images):
    """log q and the log weight of each code, of shape (codes, images)."""
    draws = jnp.repeat(CODES[model][:, None], len(images), axis=1)
    posterior = vae.posterior(images)
    return jax.vmap(posterior.log_prob)(draws).sum(-1), -sum(vae.terms(images, posterior, draws))


@pytest.mark.parametrize("prior", ["mixture", "uniform"])
@pytest.mark.parametrize("model", DISCRETE)
def test_a_prior_sums_to_one_and_draws_what_it_scores(model, prior, agrees):
    prior, codes = tiny(model, prior=prior)[0].prior, CODES[model].reshape(len(CODES[model]), -1)
    prior = jax.tree.map(lambda array: 5 * jnp.asarray(array), prior)
    chances = np.exp(prior.log_prob(codes))
    assert chances.sum() == pytest.approx(1)
    assert agrees((np.asarray(prior.sample(KEY, 20_000))[:, None] == codes).all(axis=2), chances)


@pytest.mark.parametrize("model", DISCRETE)
def test_the_reported_bounds_match_a_sum_over_every_code(model):
    vae = tiny(model)[0]
    log_q, log_weights = jax.jit(every_code, static_argnums=1)(vae, model, PIXELS / np.float32(255))
    scores = score_images(vae, PIXELS, 20_000, seed=0)
    np.testing.assert_allclose(scores.nll, -jax.nn.logsumexp(log_q + log_weights, 0), atol=0.02)
    np.testing.assert_allclose(
        scores.negative_elbo, -(np.exp(log_q) * log_weights).sum(0), atol=0.02
    )


@pytest.mark.parametrize(
    ("model", "estimator", "samples"),
    [
        ("bernoulli-vae", "disarm", 1),
        ("bernoulli-vae", "vimco", 2),
        ("categorical-vae", "leave-one-out", 1),
        ("categorical-vae", "rebar", 1),
    ],
)
def test_the_encoders_gradient_matches_a_sum_over_every_code(model, estimator, samples, agrees):
    vae = tiny(model)[0]
    bound = Bound(samples, estimator=code_estimator(estimator, vae.shape, 0))

    def with_bias(bias):
        return eqx.tree_at(lambda vae: vae.encoder.network.layers[-1].bias, vae, bias)

    def exact(bias):
        log_q, log_weights = every_code(with_bias(bias), model, PIXELS / np.float32(255))
        if samples == 2:
            log_q = log_q[:, None] + log_q[None]
            log_weights = jnp.logaddexp(log_weights[:, None], log_weights[None])
        return -(jnp.exp(log_q) * log_weights).sum() / len(PIXELS)

    bias = jnp.linspace(-2, 1, 2 * vae.family.outputs)
    gradient = jax.grad(lambda bias, key: bound(with_bias(bias), None, key, PIXELS)[0])
    gradients = jax.jit(jax.vmap(gradient, (None, 0)))(bias, jax.random.split(KEY, 5000))
    truth = jax.jit(jax.grad(exact))(bias)
    assert agrees(gradients, truth)
    assert not agrees(1.2 * gradients, truth)


@pytest.mark.parametrize(
    ("model", "estimator"),
    [(m, e) for m in DISCRETE for e in ESTIMATORS if m == DISCRETE[0] or e not in BINARY_ONLY],
)
@pytest.mark.slow
def test_every_estimator_makes_a_step_that_keeps_the_states_shape(model, estimator):
    learner = vae_learner(*tiny(model, estimator=estimator), PIXELS, len(PIXELS))
    state, _ = jax.eval_shape(learner.step, learner.state, PIXELS, KEY, Clock(0, 0.5))
    assert jax.tree.map(jnp.shape, state) == jax.tree.map(jnp.shape, learner.state)
    assert (state.memory is not None) == (estimator in ("score", "nvil", "rebar", "relax"))


@pytest.mark.parametrize("network", ["dense", "conv"])
@pytest.mark.parametrize("likelihood", [None, "logistic", "gaussian"])
@pytest.mark.slow
def test_rebar_may_relax_the_code_of_every_built_in_model(network, likelihood):
    vae = tiny("bernoulli-vae", network=network, likelihood=likelihood)[0]
    loss = Expectation(Bound(estimator=code_estimator("rebar", vae.shape, 0)).program)
    arguments = (PIXELS / np.float32(255), 1.0)
    (site,) = make_plan(
        *survey(lambda runner: loss._run(vae, arguments, {}, runner))
    ).sites.values()
    assert site.replayed


def test_a_categorical_latent_counts_as_one_unit():
    means = np.stack([np.eye(3), np.full((3, 3), 1 / 3)], axis=1)
    assert active_units(means, means * (1 - means)).value == 1


@pytest.mark.parametrize(("model", "length"), [("bernoulli-vae", 8), ("categorical-vae", 8 * 8)])
@pytest.mark.slow
def test_a_discrete_run_learns_and_gets_the_whole_report(bars, model, length, tmp_path):
    out = tmp_path / "run"
    es.train(bars, model, latents=8, epochs=40, out=out, nll_samples=100, progress=False)
    run = es.load(out)
    assert run.results["bits_per_dim"].value < run.results["baseline_bits_per_dim"].value
    assert run.results["rate"].value > 2  # It takes 2.8 nats to name one of the 16 bars.
    codes = run.encode(bars)
    assert codes.shape == (600, length)
    assert 0 <= codes.min() <= codes.max() <= 1
    assert np.abs(run.decode(codes) - bars.pixels.astype(float)).mean() < 20
    assert run.sample(3).shape == (3, 8, 8, 1)
    assert "Map of the codes" in (out / "report.html").read_text()


@pytest.mark.slow
def test_a_baseline_survives_an_interruption(bars, tmp_path, interrupted):
    options = {"estimator": "nvil", "epochs": 2, "evaluate": False, "progress": False}
    with interrupted():
        whole = es.train(bars, "bernoulli-vae", out=tmp_path / "whole", **options)
    assert not (tmp_path / "checkpoint" / "weights.safetensors").exists()
    resumed = es.train(bars, out=tmp_path / "checkpoint", resume=True, **options)
    assert eqx.tree_equal(resumed.model, whole.model)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"estimator": "disarm"}, "estimator is for bernoulli-vae"),
        ({"model": "bernoulli-vae", "estimator": "arm"}, "must be one of leave-one-out"),
        ({"model": "bernoulli-vae", "categories": 3}, "for categorical-vae"),
        ({"model": "categorical-vae", "estimator": "disarm"}, "is for bernoulli-vae"),
        ({"model": "categorical-vae", "prior": "normal"}, "mixture or uniform"),
        ({"model": "bernoulli-vae", "estimator": "vimco", "bound_samples": 1}, "2 or more"),
        ({"model": "bernoulli-vae", "estimator": "enumerate"}, "--latents"),
    ],
)
def test_settings_that_do_not_suit_the_model_leave_nothing_behind(
    bars, settings, message, tmp_path
):
    with pytest.raises(es.InputError, match=message):
        es.train(bars, out=tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()
