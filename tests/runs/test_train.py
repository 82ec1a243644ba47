import math
import shutil

import equinox as eqx
import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import estimand as es
from estimand.models.objectives import Bound
from estimand.runs.dataset import gather
from estimand.runs.family import Own
from estimand.runs.recipe import Facts
from estimand.runs.settings import Settings
from estimand.runs.vae.building import build_vae
from estimand.runs.vae.recipe import VaeRecipe, choose_recipe

QUICK = {"nll_samples": 10, "progress": False}


def test_an_existing_folder_is_never_touched(bars, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for options in ({}, {"resume": True}):
        with pytest.raises(es.InputError, match=r"never overwritten|not an estimand run"):
            es.train(bars, out=tmp_path, epochs=1, **options)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_resuming_needs_the_same_images_and_settings(trained, bars, tmp_path):
    out = shutil.copytree(trained.path, tmp_path / "run")
    with pytest.raises(es.InputError, match="began on other images"):
        es.train(bars[1:], out=out, resume=True)
    with pytest.raises(es.InputError, match=r"began with epochs 30\.0, and cannot go on with 5"):
        es.train(bars, out=out, resume=True, epochs=5)
    with pytest.raises(es.InputError, match="began at 8x8 pixels"):
        es.train(bars, out=out, resume=True, size=16)
    assert es.train(bars[::-1], out=out, resume=True).results.figures == trained.results.figures


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "diffusion"}, "model must be one of vae"),
        ({"minutes": 1, "epochs": 1}, "not in both"),
        ({"minutes": 0}, "minutes must be a number above 0"),
        ({"epochs": math.nan}, "epochs must be"),
        ({"latents": 2.5}, "latents must be a whole number"),
        ({"size": 100_000}, "size must be a whole number from 1 to 512"),
        ({"resume": True, "out": None}, "needs the folder"),
        ({"images": np.zeros((50, 8, 8))}, "at least 3 different images"),
        ({"encoder": lambda image: image.ravel()[:5]}, "2 values for each latent"),
        ({"decoder": lambda code: code}, r"must return shape \(8, 8, 1\)"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(bars, tmp_path, options, message):
    with pytest.raises(es.InputError, match=message):
        es.train(**{"images": bars, "out": tmp_path / "run"} | options)
    assert not (tmp_path / "run").exists()


def test_a_given_test_set_is_cleared_of_training_images(bars):
    dataset = gather(bars[:500], bars[490:], value_range=None)
    assert sorted(map(int, dataset.test.names)) == list(range(500, 600))
    assert "10 test images are exact copies" in dataset.record.notes[0]
    with pytest.raises(es.InputError, match="All 20 test images are copies"):
        gather(bars, bars[:20], value_range=None)


@settings(max_examples=25)
@given(
    st.tuples(st.integers(1, 70), st.integers(1, 70), st.sampled_from([1, 3])),
    st.sampled_from([None, "bernoulli", "gaussian"]),
    st.sampled_from([None, "dense", "conv"]),
    st.sampled_from([None, 1, 64]),
)
def test_any_shape_and_settings_give_a_model_that_fits_them(shape, likelihood, network, latents):
    pixels = np.random.default_rng(0).integers(0, 256, (40, *shape), np.uint8)
    recipe = choose_recipe(
        Settings(likelihood=likelihood, network=network, latents=latents), Facts(shape, 40, False)
    )
    vae, key = build_vae(recipe, pixels, Own()), jax.random.key(0)
    assert VaeRecipe.from_json(recipe.to_json()) == recipe
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(vae))
    assert jax.eval_shape(Bound(samples=2), vae, None, key, pixels)[0].shape == ()
    assert jax.eval_shape(vae.decode, np.zeros((2, recipe.latents), "f"), key).shape == (2, *shape)


@pytest.mark.slow
def test_a_few_photographs_are_enough_to_reconstruct_new_ones(rng, tmp_path):
    rows, columns = np.mgrid[:21, :18] / 20
    ramps = np.einsum("nck,kyx->nyxc", rng.uniform(0, 85, (30, 3, 3)), [rows, columns, rows**0])
    run = es.train(np.uint8(ramps), epochs=12, out=tmp_path / "run", **QUICK)
    test = run.held_out.images
    loaded = es.load(tmp_path / "run")
    assert np.abs(loaded.decode(loaded.encode(test)) - test.pixels.astype(int)).mean() < 8
    assert any("only 24 training images" in warning for warning in run.results.warnings)


@pytest.mark.slow
def test_iwae_on_binary_images_learns_them_and_repeats_exactly(bars, rng):
    binary = (bars.pixels > 120) ^ (rng.random(bars.pixels.shape) < 0.02)
    first, again = (
        es.train(binary, "iwae", epochs=12, prior="normal", seed=4, **QUICK) for _ in range(2)
    )
    assert first.results.recipe["likelihood"] == "bernoulli"
    assert first.results["bits_per_dim"].value < 0.6 * first.results["baseline_bits_per_dim"].value
    assert eqx.tree_equal(first.model, again.model)


def own_networks(seed):
    keys = jax.random.split(jax.random.key(seed))
    encoder = eqx.nn.Sequential(
        [eqx.nn.Lambda(jax.numpy.ravel), eqx.nn.MLP(64, 12, 64, 1, key=keys[0])]
    )
    return {"encoder": encoder, "decoder": eqx.nn.MLP(6, 64, 64, 1, key=keys[1])}


def test_users_own_networks_train_and_reload(bars, tmp_path):
    networks = own_networks(0)
    run = es.train(
        bars, epochs=40, likelihood="gaussian", out=tmp_path / "run", evaluate=False, **networks
    )
    results = run.evaluate(nll_samples=10)
    assert results["bits_per_dim"].value < results["baseline_bits_per_dim"].value
    assert eqx.tree_equal(networks, own_networks(0))
    loaded = es.load(tmp_path / "run", **own_networks(1))
    np.testing.assert_array_equal(loaded.encode(bars), run.encode(bars))
    with pytest.raises(es.InputError, match="your own encoder and decoder"):
        es.load(tmp_path / "run")


@pytest.mark.slow
def test_posterior_collapse_is_named(bars, trained):
    run = es.train(bars, "beta-vae", beta=300, epochs=8, **QUICK)
    assert run.results.warnings[0].startswith("Posterior collapse")
    assert not any("Posterior collapse" in warning for warning in trained.results.warnings)


@pytest.mark.slow
def test_overfitting_is_named_and_the_best_weights_are_kept(rng, trained):
    run = es.train(rng.random((60, 8, 8)) < 0.5, epochs=200, **QUICK)
    assert any(warning.startswith("Overfitting") for warning in run.results.warnings)
    assert run.results["bits_per_dim"].value < 1.15
    assert not any("Overfitting" in warning for warning in trained.results.warnings)


def test_a_training_image_is_known_by_whatever_route_it_was_scaled(rng):
    large = rng.integers(0, 256, (30, 90, 90), np.uint8)
    halfway = es.load_images(large)
    dataset = gather(large[:20], halfway[15:], size=8, value_range=None)
    assert sorted(map(int, dataset.test.names)) == list(range(20, 30))
    again = es.load_images(halfway, like=dataset.images.preparation)
    assert np.isin(again.origins, dataset.seen).tolist() == [True] * 20 + [False] * 10
