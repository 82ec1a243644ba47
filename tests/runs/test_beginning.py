"""What a run begins and resumes on: its split, its classes and its prior."""

from dataclasses import replace

import numpy as np
import pytest

import estimand as es
from estimand.runs.dataset import gather
from estimand.runs.family import Own
from estimand.runs.folder import Manifest
from estimand.runs.settings import Settings
from estimand.runs.train import new_manifest


@pytest.fixture
def begin(monkeypatch):
    """`es.train` up to its first step: the manifest and the dataset."""

    class Begun(Exception):
        pass

    def stop(model, manifest, dataset, *rest):
        raise Begun(manifest, dataset)

    def train(*arguments, **options):
        with pytest.raises(Begun) as caught:
            es.train(*arguments, **options)
        return caught.value.args

    monkeypatch.setattr("estimand.runs.train._fit", stop)
    return train


@pytest.fixture(scope="module")
def rare(bars):
    """The usual split holds out every owl, and every emu."""
    usual, labels = gather(bars, None), np.resize(["cat", "dog", ""], len(bars))
    labels[list(map(int, usual.test.names[:2]))] = "owl"
    labels[int(usual.validation.names[0])] = "emu"
    return replace(bars, labels=labels)


@pytest.mark.parametrize("options", [{"conditional": True}, {"model": "aae"}])
def test_every_class_keeps_a_training_image_and_resumes_so(begin, rare, options, tmp_path):
    manifest, dataset = begin(rare, out=tmp_path / "run", **options)
    assert manifest.recipe.classes == ("cat", "dog", "emu", "owl")
    assert (len(dataset.test), len(dataset.validation)) == (60, 60)
    assert "owl" in dataset.test.labels
    assert begin(rare[::-1], out=tmp_path / "run", resume=True)[1].record == manifest.data


def test_the_split_is_otherwise_blind_to_labels(begin, bars, rare):
    usual = gather(bars, None).record.fingerprint
    assert begin(rare)[1].record.fingerprint == usual
    assert begin(bars, conditional=True)[1].record.fingerprint == usual


def test_a_run_that_began_without_a_rare_class_resumes_without_it(begin, rare, tmp_path):
    new_manifest(Settings(conditional=True), gather(rare, None), Own()).write(tmp_path)
    stored = Manifest.read(tmp_path)
    assert stored.recipe.classes == ("cat", "dog")
    _, dataset = begin(rare, out=tmp_path, resume=True, conditional=True)
    assert dataset.record.fingerprint == stored.data.fingerprint


def test_a_class_that_only_a_given_test_set_has_is_named(begin, bars):
    manifest, _ = begin(bars[bars.labels != 7], test=bars[bars.labels == 7], conditional=True)
    assert "No training image is labelled 7," in manifest.data.notes[0]


def test_a_class_for_each_image_is_refused(bars):
    with pytest.raises(es.InputError, match="600 classes needs an image to train on"):
        es.train(bars, labels=np.arange(600), conditional=True)


def test_a_run_resumes_only_with_its_own_draws_of_the_prior(begin, bars, rng, tmp_path):
    draws = rng.normal(size=(100, 3))
    manifest, _ = begin(bars, "aae", prior=draws, out=tmp_path)
    assert (manifest.recipe.prior, manifest.recipe.latents) == ("own", 3)
    begin(bars, prior=draws, out=tmp_path, resume=True)
    for other in (None, draws + 1):
        with pytest.raises(es.InputError, match="same draws"):
            es.train(bars, prior=other, out=tmp_path, resume=True)
