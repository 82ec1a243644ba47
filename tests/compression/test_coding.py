import math
from fractions import Fraction

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, ndtr

from estimand.compression import arithmetic, bits_back
from estimand.compression.coder import Coder, Symbols
from estimand.compression.networks import exact
from estimand.compression.stacks import WHOLE, PlainStack, QuickStack
from estimand.compression.tables import Tables
from estimand.networks.architectures import to_planes
from estimand.runs.family import Own
from estimand.runs.recipe import Facts
from estimand.runs.scoring import score_images
from estimand.runs.settings import Settings
from estimand.runs.vae.building import build_vae
from estimand.runs.vae.recipe import choose_recipe

KINDS = {
    "dense, two logistics": ((5, 4, 1), {}),
    "dense, colour": ((3, 4, 3), {"network": "dense", "prior": "normal"}),
    "cells, colour": ((19, 22, 3), {}),
    "convolutions, binary": ((9, 12, 1), {"network": "conv", "likelihood": "bernoulli"}),
}


def untrained(kind, rng):
    shape, options = KINDS[kind]
    pixels = rng.integers(256, size=(40, *shape), dtype=np.uint8)
    if "likelihood" in options:
        pixels = np.uint8(pixels > 127) * np.uint8(255)
    recipe = choose_recipe(Settings(epochs=1, **options), Facts(shape, 2000, False))
    model = build_vae(recipe, pixels, Own())
    # Biases and offsets start at zero, where a missing one would go unseen.
    model = jax.tree.map(lambda x: np.float32(x + 0.01 * rng.normal(size=x.shape)), model)
    return model, Tables(model, recipe.latents), pixels


def test_a_product_is_exact_whatever_the_batch(rng):
    x = rng.normal(size=(7, 5000)) * np.geomspace(1e-6, 1e6, 7)[:, None]
    matrix = arithmetic.factor(rng.normal(size=(5000, 3)), 0)
    found = arithmetic.product(x, matrix)
    terms = zip(arithmetic.factor(x, 1)[2], matrix[:, 1], strict=True)
    assert Fraction(found[2, 1]) == sum(Fraction(a) * Fraction(b) for a, b in terms)
    assert np.array_equal(arithmetic.product(x[4:5, ::-1], matrix[::-1]), found[4:5])
    np.testing.assert_allclose(found, x @ matrix, rtol=2e-3)


def test_the_functions_are_close_to_the_true_ones():
    x = np.linspace(-40, 40, 10_001)
    np.testing.assert_allclose(arithmetic.exp(x), np.exp(x), rtol=1e-8)
    np.testing.assert_allclose(arithmetic.sigmoid(x), expit(x), atol=1e-5)
    np.testing.assert_allclose(arithmetic.normal_cdf(x), ndtr(x), atol=2e-5)


@given(st.integers(0, 10**6), st.integers(0, 40))
def test_both_stacks_give_the_same_words_and_answers(seed, words):
    """So the format does not depend on how a release of constriction rounds, or on having it."""
    pytest.importorskip("constriction")
    rng = np.random.default_rng(seed)
    start = rng.integers(1, 2**32, words, np.uint32)
    plain, quick = PlainStack(start), QuickStack(start)
    for count in rng.integers(1, 1000, 4):
        noes = np.float64([2, 3, WHOLE - 2, *rng.integers(2, WHOLE - 1, count)])
        np.testing.assert_array_equal(plain.pop(noes[::2]), quick.pop(noes[::2]))
        assert plain.depth == quick.depth and plain.words.tolist() == quick.words.tolist()
        answers = rng.random(len(noes)) < 0.5
        plain.push(answers, noes)
        quick.push(answers, noes)
        assert plain.depth == quick.depth and plain.words.tolist() == quick.words.tolist()


@given(st.integers(1, 300), st.floats(-1e3, 1e3), st.floats(1e-3, 1e3), st.booleans())
def test_any_symbol_survives_however_unlikely(levels, centre, scale, zero_first):
    symbols = np.arange(levels)
    kind = Symbols(levels, levels, lambda edges, _: expit((edges - centre) / scale), zero_first)
    coder = Coder.on_noise(4)
    coder.push(kind, symbols)
    assert np.array_equal(Coder(coder.words).pop(kind), symbols)


@pytest.mark.parametrize("kind", KINDS)
def test_the_exact_model_is_the_model_and_gives_the_images_back(kind, rng):
    model, tables, pixels = untrained(kind, rng)
    wide = jax.tree.map(np.float64, model)
    bins = rng.integers(2**15 - 400, 2**15 + 400, (len(pixels), tables.latents))
    images, codes = pixels / np.float32(255), np.float32((bins - 32767.5) / 256)

    @jax.jit
    def usual(model):
        outputs = model.decoder(codes)
        return model.encoder(images), outputs, model.likelihood.log_prob(outputs, to_planes(images))

    encoded, decoded, log_p = usual(model)
    np.testing.assert_allclose(exact(wide.encoder)(images), encoded, atol=0.02)
    np.testing.assert_allclose(exact(wide.decoder)(codes), decoded, atol=0.02)

    coder, planes = Coder.on_noise(2), to_planes(pixels) // (255 // (tables.levels - 1))
    for channel in range(pixels.shape[3]):
        coder.push(tables.channel(tables.decode(bins), planes[:, :channel]), planes[:, channel])
    assert 32 * len(coder.words) == pytest.approx(
        -float(log_p.sum()) / math.log(2), rel=0.02, abs=96
    )

    back = np.empty_like(pixels)
    bits_back.decode(tables, bits_back.encode(tables, pixels, float), back, float)
    assert np.array_equal(back, pixels)


def test_an_image_costs_its_negative_elbo(trained, bars):
    tables, pixels = Tables(trained.model, trained.manifest.recipe.latents), bars.pixels
    nats = 32 * math.log(2) * len(bits_back.encode(tables, pixels, float)) / len(pixels)
    scores = score_images(trained.model, pixels, 1, seed=0)
    assert nats == pytest.approx(scores.negative_elbo.mean(), rel=0.005)
