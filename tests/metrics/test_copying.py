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
