import json
from dataclasses import replace

import numpy as np
import pytest

import estimand as es
from estimand.runs.held_out import HeldOut
from estimand.runs.representation import latent_figures


def test_awkward_tables_are_scored_and_reported_as_text(rng, tmp_path):
    kinds, size = rng.integers(2, size=150), rng.uniform(size=150)
    codes = np.column_stack([9 * kinds, 5 * size, np.zeros(150)])
    codes[:, :2] += 0.3 * rng.normal(size=(150, 2))
    words = np.array(["<b>cat", "$dog^{"], object)[kinds]
    words[:20], words[20] = None, "rare"
    labels = {"<i>size": size, "label": words, "same": np.ones(150)}
    results = es.latents(codes, labels, {"$kind^{$": kinds}, report=tmp_path / "a.html")
    assert results["probe_accuracy"].value == results["probe_accuracy[label]"].value > 0.95
    assert results["probe_r2[<i>size]"].value > 0.9 and "probe_r2[label]" not in results
    assert results["mig"].value > 0.8 and results["clusters"].value == 2
    assert all(x.stderr is not None for name, x in results.items() if "clusters_by" not in name)
    assert "'same' was left out" in results.warnings[0] and "constant" in results.warnings[1]
    json.dumps(results.to_json(), allow_nan=False)
    page = (tmp_path / "a.html").read_text()
    assert "&lt;i&gt;size" in page and "<i>size" not in page and "Codes by factor" in page


def test_constant_codes_score_nothing(rng):
    factors = rng.integers(2, size=(40, 2))
    results = es.latents(np.ones((40, 2)), factors[:, 0], factors)
    assert [results[name].value for name in ("clusters", "mig", "nmi", "irs")] == [1, 0, 0, 0]
    json.dumps(results.to_json(), allow_nan=False)


def test_the_few_labelled_rows_of_a_large_set_are_all_used(rng, monkeypatch):
    monkeypatch.setattr("estimand.representation.figures.MOST_ROWS", 60)
    monkeypatch.setattr("estimand.representation.figures.MANY_ROWS", 60)
    codes = rng.normal(size=(5000, 2))
    results = es.latents(codes, np.where(np.arange(5000) < 45, codes[:, 0] > 0, np.nan))
    assert (results.recipe["rows_used"], results.recipe["probe_rows"]) == (60, 30)


def test_a_run_has_the_same_figures_beside_pixels_and_pca(trained):
    images = trained.held_out.images
    for name, figure in es.latents(trained.encode(images), images.labels).items():
        assert trained.results[name] == figure
    assert {"pixel_probe_accuracy", "pca_knn_accuracy"} < set(trained.results)
    assert (
        trained.results["compressed_bits_per_dim"].value < trained.results["xz_bits_per_dim"].value
    )
    page = (trained.path / "report.html").read_text()
    assert all(text in page for text in ("Traversals", "raw pixels", "Lossless compression"))


@pytest.mark.parametrize(
    ("codes", "message"),
    [
        (np.zeros((5, 2)), r"got \(5, 2\)"),
        (np.zeros((40, 2, 2)), "one flat row"),
        (np.where(np.arange(40) == 7, np.nan, 0), "row 7"),
        (np.full((40, 2), "a"), "real numbers"),
    ],
)
def test_bad_codes_are_refused(codes, message):
    with pytest.raises(es.InputError, match=message):
        es.latents(codes)


def test_a_run_keeps_factors_and_labels_that_look_like_thousands(trained, tmp_path):
    doses = np.resize([1.125, 2.0], len(trained.held_out.images))
    images = replace(trained.held_out.images, labels=doses.astype(str), factors={"dose": doses})
    replace(trained.held_out, images=images).write(tmp_path)
    reopened = HeldOut.read(tmp_path, trained.preparation).images
    np.testing.assert_array_equal(reopened.factors["dose"], doses)
    assert "probe_accuracy" in latent_figures(trained.model, replace(reopened, factors=None), 0)
