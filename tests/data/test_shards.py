import numpy as np
import pytest
from PIL import Image

import estimand as es


@pytest.fixture
def pixels(rng):
    return rng.integers(256, size=(66, 8, 8, 3), dtype=np.uint8)


@pytest.mark.parametrize("packed", [False, True])
def test_numbered_batches_are_read_as_one_array_in_order(pixels, packed, tmp_path):
    labels = np.array(["ox"] * 20 + ["horse"] * 46)
    for number, rows in enumerate(np.split(np.arange(66), range(5, 66, 5)), 1):
        if packed:
            np.savez(tmp_path / f"ckpt3_{number}-of-14.npz", pixels[rows], list(labels[rows]))
        else:
            np.save(tmp_path / f"batch{number}.npy", pixels[rows].transpose(0, 3, 1, 2))
            np.save(tmp_path / f"labels{number}.npy", labels[rows])
    Image.new("RGB", (80, 80)).save(tmp_path / "grid.png")
    images = es.load_images(tmp_path)
    np.testing.assert_array_equal(images.pixels, pixels)
    np.testing.assert_array_equal(images.labels, labels)
    assert "Joined 14 arrays" in images.warnings[0]


@pytest.mark.parametrize(
    ("names", "shape"),
    [
        (["a_0", "a_2"], (6, 8, 8, 3)),
        (["samples_epoch_1", "samples_epoch_2"], (6, 8, 8, 3)),
        (["a_1_steps", "a_2_steps"], (6, 8, 8, 3)),
        (["0", "1"], (3, 8, 8)),
        (["0", "1"], (9, 8, 1)),
        (["0", "1"], (8, 8, 13)),
    ],
    ids=["a gap", "epochs", "steps", "channels first", "channels last", "many channels"],
)
def test_what_may_not_be_batches_of_one_set_is_not_joined(pixels, names, shape, tmp_path):
    for name in names:
        np.save(tmp_path / name, np.resize(pixels, shape))
    with pytest.raises(es.InputError, match=r"could each be it.*without a gap"):
        es.load_images(tmp_path)


def test_batches_in_other_ranges_or_short_of_labels_are_refused(pixels, tmp_path):
    np.savez(tmp_path / "0.npz", x=pixels / 255)
    np.savez(tmp_path / "1.npz", x=pixels / 1, target=np.arange(66))
    with pytest.raises(es.InputError, match="Bring them to one range"):
        es.load_images(tmp_path)
    np.savez(tmp_path / "0.npz", x=pixels / 1)
    with pytest.raises(es.InputError, match="66 labels"):
        es.load_images(tmp_path)


def test_the_arrays_of_one_npz_file_are_not_batches(pixels, tmp_path):
    np.savez(tmp_path / "a.npz", pixels, pixels)
    with pytest.raises(es.InputError, match="could each be it"):
        es.load_images(tmp_path / "a.npz")
