from dataclasses import replace

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import estimand as es
from estimand.models.games import GAMES, PENALTIES
from estimand.models.gan import Contest
from estimand.networks.spectral import first_directions, spectrally_normalised
from estimand.runs.estimators import NAMED
from estimand.runs.family import Own
from estimand.runs.gan import judging
from estimand.runs.gan.building import build_critic, build_gan
from estimand.runs.gan.learning import gan_learner
from estimand.runs.gan.recipe import choose_recipe
from estimand.runs.recipe import Facts
from estimand.runs.settings import MODELS, PIXEL_ESTIMATORS, Settings
from estimand.training.descent import Clock
from estimand.training.history import History

GANS = [name for name, variant in MODELS.items() if variant.family == "gan"]


@pytest.fixture(scope="module")
def gan(bars, tmp_path_factory, interrupted):
    out = tmp_path_factory.mktemp("gan") / "run"
    with interrupted():
        return es.train(bars, "gan", conditional=True, epochs=80, out=out, progress=False)


def which_bar(pixels):
    return np.hstack([pixels.mean(axis=(2, 3)), pixels.mean(axis=(1, 3))]).argmax(axis=1)


def test_a_conditional_gan_draws_the_asked_class_and_reconstructs(gan):
    hits = [np.mean(which_bar(gan.sample(20, label=label)) == label) for label in gan.classes]
    assert gan.classes == list(range(16)) and np.mean(hits) > 0.9
    assert len(set(which_bar(gan.sample(300)))) == 16
    test = gan.held_out.images
    assert np.mean(which_bar(gan.decode(gan.encode(test))) == test.labels) > 0.9
    losses = [point["validation"]["loss"] for point in gan.history.points]
    assert gan.history.best == np.argmin(losses)


def test_a_gan_reopens_whole_and_gives_no_figure_that_it_cannot(gan):
    reopened = es.load(gan.path)
    np.testing.assert_array_equal(reopened.sample(9, label="3"), gan.sample(9, label=3))
    codes = gan.encode(gan.held_out.images)  # An image does not depend on the rest of its batch.
    np.testing.assert_allclose(gan.decode(codes[:1]), gan.decode(codes)[:1], atol=1)
    assert {"frechet", "copied"} <= set(gan.results) and "nll" not in gan.results
    page = (gan.path / "report.html").read_text()
    assert "has no ELBO" in page and "Samples by class" in page
    with pytest.raises(es.InputError, match="one of 0, 1, 2"):
        gan.sample(1, label=16)


@pytest.mark.slow
def test_a_gan_has_a_likelihood_under_a_stated_observation_model(gan):
    results = gan.evaluate(ais=True, ais_steps=50, ais_images=8)
    assert "Gaussian noise of deviation" in results.recipe["observation_model"]
    assert 64 * 3.5 < results["nll_ais"].value < 64 * np.log(256)  # The noise alone takes 3.5.


@pytest.mark.parametrize(
    "stage", [pytest.param("checkpoint", marks=pytest.mark.slow), "checkpoint-2"]
)
def test_a_gan_resumes_in_either_stage_to_the_same_weights(gan, bars, stage):
    options = {"out": gan.path.parent / stage, "resume": True, "evaluate": False, "progress": False}
    with pytest.raises(es.InputError, match="other labels"):
        es.train(bars, labels=bars.labels[::-1], **options)
    assert eqx.tree_equal(es.train(bars, **options).model, gan.model)


@pytest.mark.slow
def test_the_default_gan_covers_a_grid_of_25_gaussians(rng):
    centres = 27 + 50 * np.array([*np.ndindex(5, 5)])
    points = rng.normal(centres[rng.integers(25, size=10_000)], 2.5).round().astype(np.uint8)
    run = es.train(points[:, None, :, None], "gan", epochs=40, evaluate=False, progress=False)
    distances = np.linalg.norm(run.sample(5000).reshape(-1, 1, 2) - centres, axis=2)
    near = distances.argmin(axis=1)[distances.min(axis=1) < 7.5]  # By chance, 7% would be.
    assert len(near) > 2500 and np.bincount(near, minlength=25).min() >= 25


def untrained(shape=(8, 8, 1), binary=False, **settings):
    recipe = choose_recipe(Settings(**{"model": "gan"} | settings), Facts(shape, 99, binary))
    return build_gan(recipe, np.full((2, *shape), 99, np.uint8), Own()), recipe


@pytest.mark.parametrize(
    "model",
    [
        m if m in ("began", "wgan-gp", "dcgan") else pytest.param(m, marks=pytest.mark.slow)
        for m in GANS
    ],
)
def test_every_named_gan_takes_a_step_on_images_of_any_shape(model, rng):
    shape = (17, 30, 3)
    images = es.load_images(rng.integers(256, size=(8, *shape), dtype=np.uint8))
    learner = gan_learner(*untrained(shape, model=model), images)
    batch = images.pixels, np.full(8, -1)
    state, figures = jax.eval_shape(
        learner.step, learner.state, batch, jax.random.key(0), Clock(0, 0.0)
    )
    assert jax.tree.map(np.shape, state) == jax.tree.map(np.shape, learner.state)
    assert {"loss", "critic_loss", "real_score"} <= figures.keys()


@pytest.mark.parametrize("name", GAMES)
def test_each_game_sets_the_players_against_each_other(name):
    slopes = [jax.grad(loss, (0, 1))(0.3, 0.2) for loss in GAMES[name]]
    assert slopes[0][0] < 0 < slopes[0][1] and slopes[1][1] < 0


def test_the_penalties_of_a_linear_critic_are_known(rng):
    real, fake = rng.normal(size=(2, 6, 2)).astype(np.float32)
    expected = {"r1": 12.5, "r1-r2": 25, "gp": 16, "dragan": 16}
    for name, penalty in PENALTIES.items():
        found = penalty(lambda x: x @ jnp.array([3.0, 4.0]), real, fake, jax.random.key(0))
        assert found == pytest.approx(expected[name])


def test_spectral_normalisation_brings_each_layer_to_a_norm_of_one():
    critic = build_critic(untrained()[1], (8, 8, 1))
    directions, step = first_directions(critic), jax.jit(spectrally_normalised)
    for _ in range(200):
        normalised, directions = step(critic, directions)
    norms = [np.linalg.norm(w, 2) for w in jax.tree.leaves(normalised) if w.ndim == 2]
    assert norms == pytest.approx([1] * 3, abs=0.01)


@pytest.mark.parametrize("estimator", PIXEL_ESTIMATORS)
def test_the_gradient_through_binary_pixels_matches_enumeration(estimator, agrees):
    """The critic is linear, so that all but the relaxed estimator are unbiased."""
    model, _ = untrained((1, 2, 1), binary=True)
    contest = Contest(GAMES["wasserstein"], estimator=NAMED[estimator])
    logits, slopes = jnp.array([0.4, -1.0]), jnp.array([1.0, -2.0])

    def loss(logits, key):
        playing = replace(model, decoder=lambda codes: jnp.tile(logits, (len(codes), 1, 1)))
        batch = np.zeros((3, 1, 2, 1), np.uint8), np.full(3, -1)

        def critic(images, labels):
            return images[:, 0, :, 0] @ slopes

        return contest.generator_loss(playing, critic, contest.start(None), key, batch)

    draws = jax.jit(jax.vmap(jax.grad(loss), (None, 0)))(
        logits, jax.random.split(jax.random.key(0), 4000)
    )
    exact = -slopes * jax.nn.sigmoid(logits) * jax.nn.sigmoid(-logits)
    assert agrees(draws, exact) == (estimator != "gumbel-softmax")


@pytest.mark.slow
def test_on_binary_images_the_samples_are_binary_bars(bars, rng):
    binary = (bars.pixels > 120) ^ (rng.random(bars.pixels.shape) < 0.02)
    run = es.train(binary, "gan", epochs=60, evaluate=False, progress=False)
    samples = run.sample(200)
    assert set(np.unique(samples)) == {0, 255} and len(set(which_bar(samples))) >= 14
    longest = np.maximum(*((samples > 0).sum(axis) for axis in (1, 2))).max(axis=1)
    assert np.mean(longest >= 6) > 0.5 and np.mean(samples > 0) < 0.2


@pytest.mark.parametrize(
    ("kept", "last", "progress", "start"),
    [
        ({}, {}, 1, None),
        ({"variety": 0.1}, {"variety": 0.1}, 1, "Collapse: the samples vary only 10%"),
        ({}, {"variety": 0.1}, 1, "Collapse late"),
        ({}, {"loss": 9, "frechet": 90}, 1, "Divergence: the validation"),
        ({}, {}, 0.4, "Divergence: the steps"),
    ],
)
def test_collapse_and_divergence_are_named(kept, last, progress, start):
    sound = {"loss": 0.5, "frechet": 5, "variety": 1}
    points = [{"epoch": 1, "validation": sound | change} for change in (kept, last)]
    found = judging.warnings({}, None, History(progress=progress, points=points, best=0), 99)
    assert [warning[: len(start)] for warning in found] == ([start] if start else [])
