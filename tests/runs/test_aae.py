import equinox as eqx
import numpy as np
import pytest

import estimand as es
from estimand.metrics.codes import cluster_error

QUICK = {"evaluate": False, "progress": False}


@pytest.fixture(scope="module")
def blobs():
    """900 noisy 10x10 images, bright in one of four corners."""
    rng = np.random.default_rng(0)
    kinds, pixels = rng.integers(4, size=900), rng.normal(40, 8, (900, 10, 10))
    for image, kind in zip(pixels, kinds, strict=True):
        image[kind // 2 * 5 :][:5, kind % 2 * 5 :][:, :5] += rng.uniform(80, 180)
    return es.load_images(pixels.round().astype(np.uint8), labels=np.array(list("abcd"))[kinds])


def test_blank_labels_make_it_a_classifier_and_it_resumes(blobs, tmp_path, interrupted):
    train = es.load_images(
        blobs[:800], labels=np.where(np.arange(800) < 16, blobs.labels[:800], "")
    )
    with interrupted():
        run = es.train(
            train, "aae", test=blobs[800:], epochs=30, out=tmp_path / "run", progress=False
        )
    assert run.results["classification_error"].value < 0.03 and "nll" not in run.results
    assert "no likelihood" in (run.path / "report.html").read_text()
    reopened = es.load(run.path)
    assert (reopened.classify(blobs[800:]) == blobs.labels[800:]).mean() > 0.97
    assert (reopened.classify(reopened.sample(50, label="C")) == "c").mean() > 0.9
    resumed = es.train(train, test=blobs[800:], out=tmp_path / "checkpoint", resume=True, **QUICK)
    assert eqx.tree_equal(resumed.model, run.model)


@pytest.mark.slow
def test_clusters_are_found_without_labels(blobs):
    run = es.train(blobs.pixels, "aae", clusters=6, epochs=40, **QUICK)
    assert cluster_error(run.classify(blobs), blobs.labels).value < 0.05


@pytest.mark.slow
def test_labels_guide_the_codes_to_their_part_of_the_ring(blobs, tmp_path):
    options = {"prior": "ring", "conditional": True, "epochs": 120, "progress": False}
    run = es.train(blobs, "aae", out=tmp_path / "run", **options)
    across, up = run.encode(blobs).T
    petals = np.round(np.arctan2(up, across) / (np.pi / 2)).astype(int) % 4
    assert np.mean(np.array(run.classes)[petals] == blobs.labels) > 0.95
    assert "The decoded plane" in (run.path / "report.html").read_text()


@pytest.mark.slow
def test_any_prior_can_be_given_as_draws(blobs, rng, tmp_path):
    draws = rng.normal([300, -200, 0], 50, (2000, 3))
    options = {"epochs": 100, "out": tmp_path / "run", "resume": True} | QUICK
    es.train(blobs, "aae", prior=draws, **options)
    run = es.load(tmp_path / "run")
    codes = run.encode(blobs)
    assert codes.mean(axis=0) == pytest.approx([300, -200, 0], abs=20)
    assert np.abs(run.decode(codes) - blobs.pixels.astype(int)).mean() < 15
    with pytest.raises(es.InputError, match="same draws"):
        es.train(blobs, "aae", prior=draws + 1, **options)


def test_cluster_error_gives_an_image_no_vote_on_itself():
    assert cluster_error(np.arange(6), np.arange(6) % 2).value == 1
    assert cluster_error(np.array([0, 0, 0, 0, 1, 1]), np.array([*"aaabcc"])).value == 1 / 6


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "aae", "prior": "ring", "latents": 3}, "has 2 latents"),
        ({"model": "aae", "clusters": 3, "conditional": True}, "at most one"),
        ({"model": "aae", "beta": 2}, "beta is for VAEs"),
        ({"model": "aae", "classify": True}, "have 0"),
        ({"model": "gan", "conditional": True}, "folder for each class"),
        ({"model": "gan", "estimator": "disarm"}, "not binary"),
        ({"model": "began", "conditional": True}, "knows no class"),
        ({"model": "gan", "decoder": np.sin}, "cannot take your own decoder"),
        ({"model": "sequential-vae", "latents": 9}, "share the latents"),
        ({"penalty": "gp"}, "penalty is for GANs"),
    ],
)
def test_settings_that_do_not_suit_the_model_are_refused(blobs, settings, message, tmp_path):
    with pytest.raises(es.InputError, match=message):
        es.train(blobs.pixels, out=tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()
