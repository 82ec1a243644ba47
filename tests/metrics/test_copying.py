import io

import numpy as np
import pytest
from PIL import Image

import estimand as es
from estimand.metrics.copying import copied_features, copied_images


@pytest.fixture(scope="module")
def clothes():
    pixels = es.load_images("demo").pixels
    return pixels[:1500], pixels[1500:2200], pixels[2200:2900]


def jpeg(pixels):
    Image.fromarray(pixels[..., 0]).save(file := io.BytesIO(), "JPEG", quality=60)
    return np.asarray(Image.open(file))[..., None]


@pytest.mark.parametrize("change", [jpeg, np.fliplr, lambda image: image // 2 + 30])
def test_altered_copies_are_caught_and_traced(clothes, change):
    train, real, _ = clothes
    copies = copied_images(real, np.stack([change(image) for image in train[:200]]), train)
    assert copies.share.value >= 0.97
    assert np.mean(copies.nearest == np.arange(200)) >= 0.97


@pytest.mark.parametrize("calibration", ["fresh", "few", "the training set itself"])
def test_fresh_images_are_rarely_accused(clothes, calibration):
    train, real, fresh = clothes
    real = {"fresh": real, "few": real[:5], "the training set itself": train}[calibration]
    copies = copied_images(real, np.concatenate([fresh, [*map(jpeg, train[:100])]]), train)
    accused = copies.ratios < copies.threshold
    assert accused[:700].mean() <= 0.02 and accused[700:].mean() >= 0.95


def test_a_copy_of_a_much_repeated_example_is_caught(rng):
    train, real, generated = rng.normal(50, 1, (3, 600, 32))
    train[:20] = train[0] + rng.normal(0, 0.01, (20, 32))
    generated[:60] = train[0] + rng.normal(0, 0.01, (60, 32))
    assert copied_features(real, generated, train).share.value == pytest.approx(0.1, abs=0.02)


def test_twins_in_the_real_set_do_not_hide_copies(clothes):
    train, real, _ = clothes
    real = np.concatenate([real, [*map(jpeg, train[-70:])]])
    copies = copied_images(real, np.stack([*map(jpeg, train[:200])]), train)
    assert copies.share.value >= 0.95 and copies.leaked == pytest.approx(70 / 770, abs=0.01)


def test_even_one_exact_copy_is_reported(rng):
    train, real, generated = rng.normal(size=(3, 300, 8))
    assert not any("Copying" in note for note in es.score(real, generated, train=train).warnings)
    generated[0] = train[5]
    assert "and 1 match one exactly" in es.score(real, generated, train=train).warnings[0]


def test_blank_samples_copy_nothing(rng):
    tints = rng.uniform(40, 200, (700, 1, 1, 3))
    pictures = (
        tints + rng.normal(size=(700, 8, 8, 3)) * rng.uniform(5, 20, (700, 1, 1, 1))
    ).astype("u1")
    blanks = np.broadcast_to(tints[:100], (100, 8, 8, 3)).astype(np.uint8)
    assert copied_images(pictures[100:], blanks, pictures[:100]).share.value == 0
