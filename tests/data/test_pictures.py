import shutil
import struct
import zipfile
import zlib

import numpy as np
import pytest
from PIL import Image

import estimand as es
from estimand.data import files, limits


def save(path, pixels, mode=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    (image.convert(mode) if mode else image).save(path, **options)


def noise(rng, *shape):
    return rng.integers(0, 256, shape, np.uint8)


def write_png(path, width, height, depth, colour_type, rows):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    head = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0))
    body = chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row for row in rows)))
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + head + body + chunk(b"IEND", b""))


@pytest.mark.parametrize("zipped", [False, True])
def test_a_messy_folder_gives_its_labels_split_and_damage(tmp_path, rng, zipped):
    root, pixels = tmp_path / "set" / "pets", noise(rng, 4, 5, 7, 3)
    names = ["Test/cat/1.PNG", "train/cat/2.png", "train/cat/10.bmp", "train/dog/2021/a.tiff"]
    for name, image in zip(names, pixels, strict=True):
        save(root / name, image)
    for hidden in (".thumbs/1.png", "train/cat/._2.png", "__MACOSX/train/cat/2.png"):
        save(root / hidden, pixels[0])
    (root / "train/notes.txt").write_text("not an image")
    (root / "train/dog/empty.jpg").touch()
    save(root / "train/dog/cut.png", noise(rng, 40, 40, 3))
    (root / "train/dog/cut.png").write_bytes((root / "train/dog/cut.png").read_bytes()[:900])
    source = shutil.make_archive(tmp_path / "set", "zip", root.parent) if zipped else root.parent

    images = es.load_images(source)
    np.testing.assert_array_equal(images.pixels, pixels)
    assert images.names == [f"pets/{name}" for name in names]
    assert images.labels.tolist() == ["cat", "cat", "cat", "dog"]
    assert images.split.tolist() == ["test", "train", "train", "train"]
    assert set(images.skipped) == {"pets/train/dog/cut.png", "pets/train/dog/empty.jpg"}


def test_a_class_called_train_is_not_a_split(tmp_path, rng):
    for name in ("car/1.png", "train/1.png", "loose.png"):
        save(tmp_path / name, noise(rng, 4, 4))
    images = es.load_images(tmp_path)
    assert (images.labels.tolist(), images.split, images.classes) == (
        ["car", "", "train"],
        None,
        ["car", "train"],
    )


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [("P", "png"), ("RGB", "bmp"), ("LA", "png"), ("RGBA", "png"), ("CMYK", "tif"), ("P", "gif")],
)
def test_grey_images_are_the_same_in_any_mode(tmp_path, rng, mode, suffix):
    grey = noise(rng, 6, 5)
    save(tmp_path / f"a.{suffix}", grey, mode)
    np.testing.assert_array_equal(es.load_images(tmp_path).pixels[0], grey[..., None])


def test_transparency_is_laid_over_white(tmp_path):
    save(tmp_path / "alpha.png", np.uint8([[[200, 0, 0, 0], [200, 0, 0, 255], [0, 0, 0, 128]]]))
    palette = Image.fromarray(np.uint8([[0, 1, 2]]))
    palette.putpalette([9, 9, 9, 200, 0, 0, 127, 127, 127])
    save(tmp_path / "palette.png", palette, transparency=0)
    for image in es.load_images(tmp_path).pixels:
        assert image.tolist() == [[[255, 255, 255], [200, 0, 0], [127, 127, 127]]]


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("bits", [8, 12, 16])
def test_deep_images_share_the_bit_depth_of_the_set(tmp_path, rng, bits, suffix):
    bright, dim = np.uint8([[0, 100, 255]]), np.uint8([[0, 3, 12]])
    for name, image in (("bright", bright), ("dim", dim)):
        save(tmp_path / f"{name}.{suffix}", np.uint16(np.round(image * ((2**bits - 1) / 255))))
    images = es.load_images(tmp_path)
    np.testing.assert_array_equal(images.pixels[..., 0], [bright, dim])
    alone = es.load_images(tmp_path / f"dim.{suffix}", like=images.preparation)
    np.testing.assert_array_equal(alone.pixels[0, ..., 0], dim)


def test_twelve_bits_in_sixteen_bit_colour_keep_their_brightness(tmp_path, rng):
    colour = noise(rng, 3, 4, 3)
    deep = np.round(colour * (4095 / 255)).astype(">u2")
    write_png(tmp_path / "a.png", 4, 3, 16, 2, [row.tobytes() for row in deep])
    np.testing.assert_array_equal(es.load_images(tmp_path).pixels[0], colour)


def test_new_images_deeper_than_the_recorded_ones_are_not_clipped(tmp_path):
    save(tmp_path / "12.png", np.uint16([[0, 4000]]))
    save(tmp_path / "16.png", np.uint16([[0, 60000]]))
    with pytest.raises(es.InputError, match=r"0 to 60000.*0 to 4095.*--range"):
        es.load_images(tmp_path / "16.png", like=es.load_images(tmp_path / "12.png").preparation)


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "webp"])
def test_exif_rotation_is_applied(tmp_path, suffix):
    upright = np.zeros((32, 16), np.uint8)
    upright[:8] = 250
    exif = Image.Exif()
    exif[0x0112] = 6
    save(
        tmp_path / f"a.{suffix}",
        np.rot90(upright),
        exif=exif,
        **({} if suffix == "tif" else {"quality": 100}),
    )
    np.testing.assert_allclose(es.load_images(tmp_path).pixels[0, ..., 0], upright, atol=4)


def test_each_page_of_a_tiff_is_an_image(tmp_path, rng):
    pixels = noise(rng, 3, 6, 5)
    first, *rest = map(Image.fromarray, pixels)
    first.save(tmp_path / "stack.tif", save_all=True, append_images=rest)
    images = es.load_images(tmp_path / "stack.tif")
    np.testing.assert_array_equal(images.pixels[..., 0], pixels)
    assert images.names[2] == "stack.tif#3"


@pytest.mark.parametrize(
    ("shapes", "size", "expected"),
    [
        ([(64, 37)], None, (64, 37)),
        ([(200, 300), (300, 200), (90, 90)], None, (64, 64)),
        ([(28, 28), (28, 28), (500, 400)], None, (28, 28)),
        ([(20, 30), (22, 28), (24, 26)], None, (22, 28)),
        ([(32, 256)], None, (8, 64)),
        ([(10, 20)], 96, (96, 96)),
    ],
)
def test_the_size_rule(tmp_path, rng, shapes, size, expected):
    for at, shape in enumerate(shapes):
        save(tmp_path / f"{at}.png", noise(rng, *shape, *[3] * (at == 0)))
    assert es.load_images(tmp_path, size=size).pixels.shape == (len(shapes), *expected, 3)


def test_a_large_image_is_cropped_at_the_centre_and_not_squashed(tmp_path):
    wide = np.zeros((1200, 3600), np.uint8)
    wide[:600, 1000:2600] = 200
    save(tmp_path / "a.jpg", wide)
    found = es.load_images(tmp_path).pixels[0]
    np.testing.assert_allclose(found[:28], 200, atol=2)
    np.testing.assert_allclose(found[36:], 0, atol=2)


def test_a_link_in_a_circle_is_followed_once(tmp_path, rng):
    save(tmp_path / "a" / "1.png", noise(rng, 4, 4))
    (tmp_path / "a" / "back").symlink_to(tmp_path)
    assert es.load_images(tmp_path).names == ["a/1.png"]


def test_a_large_set_is_mapped_from_disk(tmp_path, rng, monkeypatch):
    monkeypatch.setattr(limits, "MAX_MEMORY_BYTES", 10)
    save(tmp_path / "a.png", pixels := noise(rng, 8, 8, 3))
    images = es.load_images(tmp_path)
    assert isinstance(images.pixels, np.memmap)
    np.testing.assert_array_equal(images.pixels[0], pixels)


def test_input_past_a_limit_is_refused_from_its_header(tmp_path, monkeypatch):
    write_png(tmp_path / "huge.png", 50_000, 50_000, 8, 0, [b""])
    with pytest.raises(es.InputError, match=r"huge\.png has more pixels than the limit"):
        es.load_images(tmp_path)
    monkeypatch.setattr(files, "MAX_ARCHIVE_BYTES", 1000)
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.png", bytes(2000))
    with pytest.raises(es.InputError, match=r"Unpacked.*the limit is"):
        es.load_images(tmp_path / "a.zip")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("absent", None, "no file or folder"),
        ("notes.txt", b"hello", "holds no images"),
        ("cut.zip", b"PK\x03\x04", "not a whole .zip"),
        ("photo.heic", b"\0\0\0\x18ftypheic", "photo.heic.*Pillow cannot read"),
    ],
)
def test_sources_without_images_say_why(tmp_path, name, content, message):
    if content:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(es.InputError, match=message):
        es.load_images(tmp_path / name)


def test_files_of_zeros_and_ones_are_binary_and_a_range_may_be_stated(tmp_path):
    save(tmp_path / "mask.png", np.uint8([[0, 1]]))
    save(tmp_path / "dim.png", np.uint8([[0, 3, 15]]))
    assert es.load_images(tmp_path / "mask.png").pixels.ravel().tolist() == [0, 255]
    stretched = es.load_images(tmp_path / "dim.png", value_range=(0, 15))
    assert stretched.pixels.ravel().tolist() == [0, 51, 255]


def test_twelve_bits_with_alpha_keep_their_brightness(tmp_path):
    write_png(tmp_path / "a.png", 3, 1, 16, 4, [struct.pack(">6H", 4095, 65535, 819, 65535, 0, 0)])
    assert es.load_images(tmp_path).pixels.ravel().tolist() == [255, 51, 255]
    array = np.uint16([[[[4095, 819, 0, 65535]] * 5] * 5])
    assert es.load_images(array).pixels[0, 0, 0].tolist() == [255, 51, 0]


def test_a_tiffs_thumbnail_is_not_an_image(tmp_path, rng):
    thumbnail = Image.fromarray(noise(rng, 3, 3))
    thumbnail.encoderinfo = {"tiffinfo": {254: 1}}
    pages = [thumbnail, Image.fromarray(last := noise(rng, 6, 6))]
    save(tmp_path / "a.tif", noise(rng, 6, 6), save_all=True, append_images=pages)
    images = es.load_images(tmp_path)
    assert len(images) == 2
    np.testing.assert_array_equal(images.pixels[1, ..., 0], last)


def test_unmarked_utf8_names_in_a_zip_are_read_as_such(tmp_path, rng):
    save(tmp_path / "set" / "cafXX" / "a.png", noise(rng, 4, 4))
    archive = tmp_path / shutil.make_archive(tmp_path / "set", "zip", tmp_path / "set")
    archive.write_bytes(archive.read_bytes().replace(b"cafXX", "café".encode()))
    assert es.load_images(archive).names == ["café/a.png"]


def test_pictures_and_arrays_in_one_folder_are_told_apart(tmp_path, rng):
    save(tmp_path / "preview.png", noise(rng, 9, 9))
    (tmp_path / "train.idx").write_text("an index of something else")
    assert len(es.load_images(tmp_path)) == 1
    (tmp_path / "train.idx").unlink()
    np.save(tmp_path / "x.npy", noise(rng, 20, 5, 5))
    images = es.load_images(tmp_path)
    assert (len(images), images.notes) == (20, ("Read the arrays, and passed over preview.png.",))
