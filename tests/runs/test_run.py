import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import estimand as es
from estimand.data.images import content_hashes
from estimand.runs.scoring import score_images


def test_the_model_learns_the_bars(trained, bars):
    results = trained.results
    # The noise alone takes 5.05 bits a pixel, and which bar it is another 4 an image.
    assert 5.05 < results["bits_per_dim"].value < 5.5 < results["baseline_bits_per_dim"].value
    assert results["nll"].value < results["negative_elbo"].value
    assert results["rate"].value + results["distortion"].value == pytest.approx(
        results["negative_elbo"].value
    )
    test = trained.held_out.images
    assert np.abs(trained.decode(trained.encode(test)) - test.pixels.astype(int)).mean() < 10
    bright = (trained.sample(200) > 120).sum(axis=(1, 2, 3))
    assert np.mean(bright == 8) > 0.25  # A whole bar, which a collapsed model never draws.


def test_a_saved_run_reopens_whole(trained, tmp_path):
    replace(trained).save(tmp_path / "copy")
    for folder in (trained.path, tmp_path / "copy"):
        loaded = es.load(folder)
        np.testing.assert_array_equal(loaded.sample(5, seed=3), trained.sample(5, seed=3))
        assert loaded.results.figures == trained.results.figures
    assert loaded.evaluate(nll_samples=100).figures == trained.results.figures
    assert {path.name for path in trained.path.glob("[!.]*")} == {
        *("run.json", "weights.safetensors", "held_out.safetensors", "metrics.json", "report.html")
    }
    assert "prior.means" in load_file(trained.path / "weights.safetensors")


def test_samples_follow_the_seed_and_not_the_count(trained):
    np.testing.assert_array_equal(trained.sample(600)[:3], trained.sample(3))
    assert len(np.unique(content_hashes(trained.sample(1100, noise=True)))) == 1100
    assert not np.array_equal(trained.sample(3, seed=1), trained.sample(3))


def test_training_images_are_left_out_of_an_evaluation(trained, bars):
    results = trained.evaluate(bars, nll_samples=100)
    assert results.recipe["evaluated_images"] == 60
    assert any("540 of the 600 images were used in training" in w for w in results.warnings)
    seen = bars[np.isin(content_hashes(bars.pixels), trained.held_out.seen)]
    results = trained.evaluate(seen, nll_samples=100)
    assert not results.recipe["held_out"]
    assert any("flatter the model" in warning for warning in results.warnings)


def test_new_images_get_the_runs_preparation(trained, bars):
    large_colour = bars.pixels[:20].repeat(4, 1).repeat(4, 2).repeat(3, 3) / 255
    codes, expected = trained.encode(large_colour), trained.encode(bars[:20])
    assert np.corrcoef(codes.ravel(), expected.ravel())[0, 1] > 0.95


def test_the_report_stands_alone_and_keeps_users_text_as_text(trained, tmp_path):
    test = trained.held_out.images
    labels = ["<script>alert(1)</script>", "$x^{$"] * (len(test) // 2)
    trained.evaluate(test, labels=labels, nll_samples=100, report=tmp_path / "report.html")
    html = (tmp_path / "report.html").read_text()
    assert "<script" not in html
    assert "&lt;script&gt;alert(1)" in html
    assert set(re.findall(r'(?:src|href)="(.{5})', html)) == {"data:"}
    order = [
        "never trained on",
        "Samples",
        "Reconstructions",
        "Interpolations",
        "Learning curves",
        "Map of",
    ]
    assert sorted(order, key=html.index) == order


def edit_manifest(**changes):
    def edit(folder):
        record = json.loads((folder / "run.json").read_text())
        (folder / "run.json").write_text(json.dumps(record | changes))

    return edit


def cut(name):
    return lambda folder: (folder / name).write_bytes((folder / name).read_bytes()[:-200])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (edit_manifest(format_version=99), "version 99.*Upgrade"),
        (edit_manifest(format="other"), "does not describe"),
        (edit_manifest(settings={}), "run.json is missing or damaged"),
        (cut("run.json"), "run.json is missing or damaged"),
        (cut("weights.safetensors"), "weights.safetensors is missing or damaged"),
        (lambda folder: (folder / "weights.safetensors").unlink(), "--resume"),
        (lambda folder: (folder / "run.json").unlink(), "not an estimand run"),
    ],
)
def test_a_damaged_or_foreign_folder_is_named(trained, tmp_path, damage, message):
    damage(shutil.copytree(trained.path, tmp_path / "run"))
    with pytest.raises(es.InputError, match=message):
        es.load(tmp_path / "run")


@pytest.mark.parametrize(
    "folder", sorted(Path(__file__).parent.glob("stored/*")), ids=lambda folder: folder.name
)
def test_runs_of_every_format_version_still_open(folder):
    run = es.load(folder)
    expected = np.load(folder / "expected.npz")
    np.testing.assert_allclose(run.encode(run.held_out.images), expected["codes"], atol=1e-3)
    np.testing.assert_allclose(run.decode(expected["codes"]), expected["decoded"], atol=1)
    if stored := run.results.get("nll"):
        found = score_images(run.model, run.held_out.images.pixels, 100, seed=0).nll.mean()
        assert found == pytest.approx(stored.value, rel=0.01)


def test_the_oldest_run_is_evaluated_and_reported_on(tmp_path):
    run = es.load(Path(__file__).parent / "stored" / "version-1-dense")
    run.save(tmp_path / "copy")
    assert "frechet" in run.evaluate(nll_samples=100, report=tmp_path / "report.html")


def test_sample_metrics_are_those_of_score_and_reach_the_report(trained):
    reopened = es.load(trained.path)
    direct = es.score(reopened.held_out.images, reopened.sample(60), features="local")
    for name in ("frechet", "kernel", "precision", "recall", "density", "coverage"):
        assert reopened.results[name].value == pytest.approx(direct[name].value, rel=1e-4)
    assert reopened.results["copied"].value < 0.05
    assert reopened.held_out.closest.shape == (2, 10, 8, 8, 1)
    page = (trained.path / "report.html").read_text()
    assert "Sample metrics" in page and "Closest to the training images" in page
