import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import estimand as es
from estimand.metrics.features import cache
from estimand.scores.verdict import verdict


class Spy:
    """A feature function that notes what it is given."""

    def __init__(self):
        self.seen = []

    def __call__(self, images):
        self.seen += list(images)
        return np.stack([images.mean(axis=(1, 2, 3)), images[:, 0, 0, 0]], axis=1)


def save(folder, images):
    folder.mkdir(exist_ok=True)
    for at, image in enumerate(images):
        Image.fromarray(image).save(folder / f"{at}.png")
    return folder


@pytest.fixture
def photos(rng):
    shapes = [(90, 120, 3), (300, 70, 3), (20, 20, 3), (90, 120, 3)]
    return [rng.integers(256, size=shape, dtype=np.uint8) for shape in shapes]


def test_images_arrive_at_their_own_size_from_any_source(photos, tmp_path):
    folder = save(tmp_path / "photos", photos)
    (folder / "9.png").write_bytes((folder / "0.png").read_bytes()[:5000])
    with zipfile.ZipFile(tmp_path / "photos.zip", "w") as archive:
        for path in folder.iterdir():
            archive.write(path, path.name)
    floats = [photo / 127.5 - 1 for photo in photos]
    for source in (folder, tmp_path / "photos.zip", floats):
        results = es.score(photos, source, features=(spy := Spy()))
        assert [image.tolist() for image in spy.seen] == [photo.tolist() for photo in photos] * 2
        assert results["frechet"].value == pytest.approx(0, abs=1e-6)
        assert any("Skipped 9.png" in note for note in results.warnings) == (source is not floats)
        assert not any("cropped" in note for note in results.warnings)


def test_deep_and_two_valued_files_keep_their_range_at_their_own_size(rng, tmp_path):
    grey = rng.integers(256, size=(3, 80, 70), dtype=np.uint8)
    deep, masks = (
        save(tmp_path / "deep", grey * np.uint16(257)),
        save(tmp_path / "masks", grey // 128),
    )
    es.score(deep, masks, features=(spy := Spy()))
    np.testing.assert_array_equal(np.stack(spy.seen)[..., 0], [*grey, *(grey // 128 * 255)])


def test_unlike_sizes_are_pointed_out_and_size_mends_them(photos):
    small = [photo[:16, :16, :1] for photo in photos]
    warnings = " ".join(es.score(photos, small, features=Spy()).warnings)
    assert "--size 16" in warnings and "Only the real images are in colour" in warnings
    es.score(photos, small, features=(spy := Spy()), size=16)
    assert {image.shape for image in spy.seen} == {(16, 16, 3)}


def test_the_cache_goes_by_content_and_recipe(photos, tmp_path, monkeypatch):
    real, generated = save(tmp_path / "real", photos[:2]), save(tmp_path / "generated", photos[2:])

    def computed(weights="a", **options):
        network = es.FeatureNetwork(spy := Spy(), {"network": "spy", "weights_sha256": weights})
        results = es.score(real, generated, features=network, **options)
        assert results.figures == es.score(real, generated, features=Spy()).figures
        return len(spy.seen)

    assert (computed(), computed(), computed("b"), computed(cache=False)) == (4, 0, 4, 4)
    photos[3][0, 0, 0] ^= 1
    save(generated, photos[:1:-1])  # One file changed, and one only renamed.
    assert computed() == 1
    monkeypatch.setattr(cache, "MAX_ENTRIES", 4)
    assert (computed("c"), computed("c"), computed("a")) == (4, 0, 4)
    (cache.cache_folder() / "features-1.sqlite").write_bytes(b"damaged" * 99)
    with pytest.raises(es.InputError, match="Delete it"):
        computed()


def test_ready_made_features_are_read_alike_in_every_form(rng, tmp_path):
    real, generated = rng.normal(size=(2, 40, 3))
    labels = np.arange(40) % 2
    np.save(tmp_path / "real.npy", np.asfortranarray(real.astype(">f8")))
    np.savez(tmp_path / "real.npz", features=real, labels=labels)
    expected = es.score(real, generated, labels=labels).figures
    assert es.score(tmp_path / "real.npz", generated).figures == expected
    for form in (tmp_path / "real.npy", real.tolist()):
        found = es.score(form, generated, labels=labels)
        assert [*map(float, found.values())] == pytest.approx([*map(float, expected.values())])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"generated": np.zeros((5, 3))}, "images for both"),
        ({"train": np.zeros((50, 3))}, "training set is a two-dimensional"),
        ({"generated": np.zeros((1, 8, 8))}, "Generated set: Wanted from 2"),
        ({"real": np.full((5, 8, 8), 7.5)}, "Real set: .*--real-range"),
        ({"features": "vgg"}, "dinov2-small"),
        ({"features": lambda images: images}, r"shape \(5, width\)"),
        ({"features": "local", "weights": "x"}, "Leave them out"),
        ({"features": None, "resize": "clean-fid"}, "for Inception"),
        ({"train": np.zeros((50, 8, 8))}, "10 or more different"),
    ],
)
def test_mistakes_are_named(bars, options, message):
    with pytest.raises(es.InputError, match=message):
        es.score(**{"real": bars[:5], "generated": bars[5:10], "features": Spy()} | options)


def test_the_command_finds_copies_and_writes_a_report(bars, tmp_path):
    np.savez(
        tmp_path / "real.npz", x=bars.pixels[:200], y=[f"<b>{k % 2}" for k in bars.labels[:200]]
    )
    np.save(tmp_path / "train.npy", bars.pixels[200:400])
    np.save(tmp_path / "samples.npy", bars.pixels[350:550])
    command = "score --real real.npz --generated samples.npy --train train.npy --features local"
    arguments = [sys.executable, "-m", "estimand", *command.split(), "--json", "--report", "a.html"]
    done = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True, check=True)
    record = json.loads(done.stdout)
    assert list(record) == ["figures", "recipe", "warnings"] and "FID" not in done.stdout
    assert record["figures"]["copied"]["value"] == pytest.approx(0.25, abs=0.03)
    assert record["recipe"]["network"] == "local" and record["recipe"]["real_count"] == 200
    assert record["warnings"][0].startswith("Copying")
    page = (tmp_path / "a.html").read_text()
    assert "Closest to the training images" in page and "&lt;b&gt;1" in page and "<b>" not in page


def test_scoring_features_never_imports_jax():
    code = "import sys, numpy, estimand; estimand.score(*[numpy.eye(20)] * 2); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
    assert b"estimand.metrics.pairs" in modules.split() and b"jax" not in modules.split()


def test_a_folder_of_dinov2_weights_scores_and_is_recorded(bars):
    folder = Path(__file__).parents[1] / "metrics" / "recorded" / "dinov2"
    results = es.score(bars[:6], bars[6:12], features=folder)
    assert results.figures == es.score(bars[:6], bars[6:12], weights=folder).figures
    assert len(results.recipe["weights_sha256"]) == 64 and "224" in results.recipe["resize"]
    assert str(folder) not in json.dumps(results.to_json())


def test_the_verdict_is_not_fooled_by_samples_that_crowd_into_the_middle(rng):
    real, fresh = rng.normal(0, 0.1, (2, 300, 32))
    assert "no figure tells" in " ".join(verdict(es.score(real, fresh)))
    crowded = es.score(real, fresh / 2)
    assert crowded["precision"].value == 1 and "frechet, recall, density" in verdict(crowded)[1]
    assert any(note.startswith("Too little variety") for note in crowded.warnings)


def test_grey_samples_saved_in_colour_score_as_grey_ones(bars):
    real, samples = bars.pixels[:100], bars.pixels[100:200]
    grey, coloured = (
        es.score(real, samples.repeat(channels, axis=3), features="local", quick=True)
        for channels in (1, 3)
    )
    assert coloured.figures == grey.figures and coloured.warnings == grey.warnings


@pytest.mark.parametrize("features", ["local", lambda x: x[:, :2, :2].reshape(len(x), -1)])
@pytest.mark.parametrize("size", [None, 8])
def test_a_grid_among_the_samples_is_named(bars, features, size, tmp_path):
    for at, image in enumerate(
        [*bars.pixels[:30, ..., 0], np.tile(bars.pixels[0, ..., 0], (3, 3))]
    ):
        Image.fromarray(image).save(tmp_path / f"{at}.png")
    warnings = es.score(bars.pixels[100:200], tmp_path, features=features, size=size).warnings
    assert any("30.png is 24x24" in warning for warning in warnings)
