import gzip
import io
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import estimand as es
from estimand.data.images import content_hashes
from estimand.data.splits import split_images

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 7, 5, 3), np.uint8)
GREY, LABELS = PIXELS[..., 0], np.arange(6) % 3
FORMS = {
    "uint8": lambda x: x,
    "int64": np.int64,
    "int8": lambda x: np.int8(np.int16(x) - 128),
    "16 bits": lambda x: (np.uint16(x) * 257).astype(">u2"),
    "10 bits": lambda x: np.int32(np.round(x * (1023 / 255))),
    "0 to 1": lambda x: np.float16(x / 255),
    "-1 to 1": lambda x: np.float32(x / 127.5 - 1),
    "0 to 255": np.float64,
}


def idx(array):
    return (
        struct.pack(f">{array.ndim + 1}I", 0x800 + array.ndim, *array.shape)
        + np.uint8(array).tobytes()
    )


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


@settings(max_examples=100)
@given(
    st.sampled_from(list(FORMS)),
    st.booleans(),
    st.booleans(),
    st.sampled_from(["memory", "npy", "npz"]),
    st.sampled_from("CF"),
)
def test_every_form_of_an_array_gives_the_same_pixels(
    tmp_path_factory, form, colour, first, home, order
):
    pixels = PIXELS if colour else PIXELS[..., :1]
    source = np.asarray(FORMS[form](np.moveaxis(pixels, 3, 1) if first else pixels), order=order)
    if home != "memory":
        path = tmp_path_factory.mktemp("arrays") / f"a.{home}"
        (np.save if home == "npy" else np.savez_compressed)(path, source)
        source = path
    np.testing.assert_array_equal(es.load_images(source).pixels, pixels)


@pytest.mark.parametrize("kind", [bool, np.uint8, np.int64, np.float32])
def test_zeros_and_ones_are_binary(kind):
    images = es.load_images((GREY > 127).astype(kind))
    assert images.binary
    np.testing.assert_array_equal(images.pixels[..., 0], 255 * (GREY > 127))
    assert not es.load_images(GREY).binary


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.where(GREY.max() == GREY, np.nan, GREY), "NaN"),
        (np.where(GREY.max() == GREY, np.inf, GREY), "infinite"),
        ((GREY - GREY.mean()) / GREY.std(), "ambiguous.*--range"),
        (GREY / 16, "ambiguous"),
        (GREY / 255 - 0.05, "ambiguous"),
        (np.int16(GREY) * 8 - 1000, "ambiguous"),
        (GREY.reshape(6, -1), "Reshape flattened"),
        (GREY[:0], "empty"),
        (PIXELS[..., :2], "1, 3 or 4 channels"),
        (np.zeros((32, 32, 3)), "one colour image"),
        (np.zeros((8, 8, 100)), "count is last"),
        (GREY.astype(str), "must be numbers"),
    ],
)
def test_unclear_arrays_name_the_cause(array, message):
    with pytest.raises(es.InputError, match=message):
        es.load_images(array)


def test_a_stated_range_is_used_and_checked():
    np.testing.assert_array_equal(
        es.load_images(GREY / 255 * 6 - 3, value_range=(-3, 3)).pixels[..., 0], GREY
    )
    with pytest.raises(es.InputError, match="outside the stated range"):
        es.load_images(GREY, value_range=(0, 100))


def test_a_recorded_range_holds_for_bright_new_images():
    like = es.load_images(GREY / 127.5 - 1).preparation
    bright = GREY | 128
    np.testing.assert_array_equal(
        es.load_images(bright / 127.5 - 1, like=like).pixels[..., 0], bright
    )


def test_a_list_may_mix_sizes_and_channels():
    assert es.load_images([PIXELS[0], PIXELS[1], np.tile(GREY[2], (2, 2))]).pixels.shape == (
        3,
        7,
        5,
        3,
    )


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_folder_of_idx_files_has_labels_and_a_split(tmp_path, pack):
    suffix = ".gz" if pack is gzip.compress else ""
    for part, rows in (("train", slice(4)), ("t10k", slice(4, 6))):
        (tmp_path / f"{part}-images-idx3-ubyte{suffix}").write_bytes(pack(idx(GREY[rows])))
        (tmp_path / f"{part}-labels-idx1-ubyte{suffix}").write_bytes(pack(idx(LABELS[rows])))
    images = es.load_images(tmp_path)
    np.testing.assert_array_equal(images.pixels[..., 0], GREY)
    np.testing.assert_array_equal(images.labels, LABELS)
    assert images.split.tolist() == ["train"] * 4 + ["test"] * 2
    assert es.load_images(tmp_path / f"t10k-images-idx3-ubyte{suffix}").labels.tolist() == [1, 2]


def test_an_npz_is_read_by_the_names_of_its_arrays(tmp_path):
    one_hot = np.eye(3)[LABELS]
    np.savez(
        tmp_path / "a",
        X_test=PIXELS[4:],
        y_test=one_hot[4:],
        X_train=PIXELS[:4],
        y_train=LABELS[:4, None],
        extra=np.ones(4),
    )
    images = es.load_images(tmp_path / "a.npz")
    np.testing.assert_array_equal(images.pixels, PIXELS)
    np.testing.assert_array_equal(images.labels, LABELS)
    assert (images.split == "test").sum() == 2
    np.savez(tmp_path / "b", first=GREY, second=GREY)
    with pytest.raises(es.InputError, match=r"first\.npy, second\.npy could each be it"):
        es.load_images(tmp_path / "b.npz")


def test_pickles_are_never_loaded(tmp_path):
    np.save(tmp_path / "labels.npy", np.array([{}] * 6))
    with pytest.raises(es.InputError, match="pickled"):
        es.load_images(GREY, labels=tmp_path / "labels.npy")


def test_a_large_npy_file_is_mapped_and_not_copied(tmp_path, monkeypatch):
    monkeypatch.setattr("estimand.data.paths.MAX_MEMORY_BYTES", 10)
    np.save(tmp_path / "a.npy", PIXELS)
    assert es.load_images(tmp_path / "a.npy").pixels.filename == tmp_path / "a.npy"


@settings(max_examples=200)
@given(
    st.sampled_from([idx, npy, lambda x: gzip.compress(idx(x), mtime=0)]),
    st.integers(0, 140),
    st.integers(0, 255),
    st.booleans(),
)
def test_a_damaged_array_file_is_refused_or_read_but_never_crashes(
    tmp_path_factory, form, at, byte, cut
):
    content = bytearray(form(GREY))
    content[at] = byte
    path = tmp_path_factory.mktemp("damaged") / "a-idx3-ubyte"
    path.write_bytes(content[:at] if cut else content)
    try:
        images = es.load_images(path)
    except es.InputError as error:
        assert "a-idx3-ubyte" in str(error) or "ambiguous" in str(error)
    else:
        assert not cut
        assert images.pixels.size == GREY.size


def test_the_demo_is_balanced_fashion():
    demo = es.load_images("demo")
    assert demo.pixels.shape == (6000, 28, 28, 1)
    assert np.unique(demo.labels, return_counts=True)[1].tolist() == [600] * 10


@given(st.lists(st.tuples(st.integers(0, 40), st.sampled_from(["train", "test"])), max_size=80))
def test_no_image_or_copy_of_it_is_in_two_parts(rows):
    rows = [*rows, (41, "train"), (42, "train"), (43, "train"), (44, "test")]
    values, given = np.uint8([row[0] for row in rows]), np.array([row[1] for row in rows])
    split = split_images(content_hashes(values.reshape(-1, 1, 1, 1)), given)
    parts = [set(values[part]) for part in (split.train, split.validation, split.test)]
    assert all(parts)
    assert sum(map(len, parts)) == len(set(values))
    assert (given[split.test] == "test").all()


def test_arrays_that_are_passed_over_are_named(tmp_path):
    np.savez(tmp_path / "a", x_train=GREY[:4], xtest=GREY[4:], masks=GREY > 9)
    images = es.load_images(tmp_path / "a.npz")
    assert images.split.tolist() == ["train"] * 4 + ["test"] * 2
    assert "passed over masks.npy" in images.notes[0]
    np.savez(tmp_path / "b", x_train=GREY.reshape(6, -1), x_test=GREY)
    with pytest.raises(es.InputError, match="Reshape flattened"):
        es.load_images(tmp_path / "b.npz")


def test_a_packed_twin_of_an_idx_file_is_not_a_second_set(tmp_path):
    (tmp_path / "train-images-idx3-ubyte").write_bytes(idx(GREY))
    (tmp_path / "train-images-idx3-ubyte.gz").write_bytes(gzip.compress(idx(GREY)))
    assert len(es.load_images(tmp_path)) == 6


def test_a_list_of_pillow_images_gives_their_colours():
    image = Image.fromarray(PIXELS[0])
    found = es.load_images([image.convert("CMYK"), image.quantize(), image]).pixels
    np.testing.assert_array_equal(found, [PIXELS[0]] * 3)
    with pytest.raises(es.InputError, match="one range"):
        es.load_images([GREY[0], GREY[1] / 255])
