import os
import subprocess
import sys
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import estimand as es
from estimand.compression.container import Container

RUNS = Path(__file__).parents[1] / "runs" / "stored"
STORED = sorted(Path(__file__).parent.glob("stored/*.est"))


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def folder_of(pictures):
    for name, picture in pictures.items():
        (path := Path("in", name)).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(path)
    return "in"


@pytest.mark.parametrize("file", STORED, ids=lambda file: file.stem)
def test_files_of_every_format_version_still_open(file):
    run = es.load(RUNS / file.stem)
    assert np.array_equal(run.decompress(file).pixels, np.load(file.with_suffix(".npy")))


@pytest.mark.parametrize(
    "form",
    [
        lambda x: x,
        lambda x: x[:1, ..., 0],
        lambda x: x.transpose(0, 3, 1, 2) / np.float32(255),
        lambda x: x / 127.5 - 1,
        lambda x: x.astype(np.int64),
        lambda x: x * np.uint16(257),
        lambda x: x > 100,
        lambda x: np.uint8(x > 100),
        lambda x: np.concatenate([x, x, x, 0 * x + 255], axis=3),
    ],
)
def test_an_array_comes_back_as_it_was(trained, bars, form):
    source = form(bars.pixels[:20])
    results = trained.compress(source, "a")
    assert results["bits_per_dim"].value == 8 * Path("a").stat().st_size / (64 * len(source))
    trained.decompress("a", "back.npy")
    np.testing.assert_array_equal(np.load("back.npy"), source, strict=True)


def test_files_keep_their_names_and_order_in_another_process(trained, bars):
    names = ["b/2.png", "b/10.PNG", "é.bmp", "x.jpg", "x.png", "y.jpeg", "z.tif"]
    source = es.load_images(folder_of(dict(zip(names, bars.pixels[..., 0], strict=False))))
    assert "JPEG" in trained.compress("in", "a").warnings[0]
    assert trained.decompress("a").names == source.names
    command = [sys.executable, "-m", "estimand", "decompress", trained.path, "a", "--out", "out"]
    subprocess.run(command, check=True, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})
    back = es.load_images("out")
    assert back.names == [x.replace("jpg", "jpg.png").replace("jpeg", "png") for x in source.names]
    assert np.array_equal(back.pixels, source.pixels)
    with pytest.raises(es.InputError, match="never overwritten"):
        trained.decompress("a", "out", overwrite=True)


@pytest.mark.parametrize("as_files", [False, True])
@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda x: np.pad(x, ((0, 0), (1, 0), (0, 0))), "Resizing.*9x8"),
        (lambda x: np.stack([x, x, x // 2], axis=3), "colours to grey"),
        (lambda x: np.stack([x, x, x, x], axis=3), "alpha"),
        (lambda x: x * np.uint16(256) + np.arange(8, dtype=np.uint16), "bit depth"),
    ],
)
def test_a_lossy_conversion_is_refused(trained, bars, spoil, reason, as_files):
    source = spoil(bars.pixels[:4, ..., 0])
    with pytest.raises(es.InputError, match=reason):
        trained.compress(folder_of({"a.png": source[0]}) if as_files else source, "a")
    assert not Path("a").exists()


def test_what_else_would_be_lost_is_refused(trained, bars):
    first, second = map(Image.fromarray, bars.pixels[:2, ..., 0])
    first.save("film.gif", save_all=True, append_images=[second])
    first.convert("CMYK").save("print.tif")
    Path(folder_of({"a.png": np.asarray(first)}), "b.png").write_bytes(b"broken")
    Path("deep.ppm").write_bytes(b"P6 8 8 65535 " + bytes(384))
    np.savez("two.npz", images=bars.pixels[:2], masks=bars.pixels[:2])
    reasons = {"film.gif": "animation", "print.tif": "CMYK", "in": "b.png"}
    for source, reason in (reasons | {"deep.ppm": "8 bits", "two.npz": "masks"}).items():
        with pytest.raises(es.InputError, match=reason):
            trained.compress(source, "a")
    binary = es.load(RUNS / "version-4-factors")
    with pytest.raises(es.InputError, match="Binarising"):
        binary.compress(binary.held_out.images.pixels // 2, "a")
    with pytest.raises(es.InputError, match="gan gives no probability"):
        es.load(RUNS / "version-3-gan").compress(bars, "a")


def test_damage_or_another_model_is_an_error(trained, bars):
    trained.compress(bars[:5], "a")
    content, stored = Path("a").read_bytes(), Container.read(Path("a"))
    flipped = [content[:at] + bytes([x ^ 4]) + content[at + 1 :] for at, x in enumerate(content)]
    resealed = stored._replace(words=stored.words ^ np.uint32(1)).to_bytes()
    for damaged in (*flipped, content[:-4], content[:9], b"", content + b"\0", resealed):
        Path("b").write_bytes(damaged)
        with pytest.raises(es.InputError, match="damaged"):
            trained.decompress("b", "out")
    with pytest.raises(es.InputError, match="another model"):
        es.load(RUNS / "version-1-dense").decompress("a", "out")
    assert not Path("out").exists()


def test_a_file_that_was_changed_and_resealed_never_gives_other_pixels(rng):
    file = STORED[1]
    run, stored = es.load(RUNS / file.stem), Container.read(file)
    whole = stored.to_bytes()[:-4]
    odd = [None, -1, 10**12, "x", [], [None], {}, [[1, 2]]]
    changed = [stored._replace(images=count) for count in (0, stored.images + 1, 2**32 - 1)]
    changed += [stored._replace(words=stored.words[:cut]) for cut in (0, 1, -1)]
    changed += [stored._replace(record=x) for x in odd]
    changed += [stored._replace(record=stored.record | {k: x}) for k in stored.record for x in odd]
    contents = [each.to_bytes() for each in changed]
    for at in rng.integers(len(whole), size=40):
        body = whole[:at] + rng.bytes(1) + whole[at + 1 :]
        contents.append(body + zlib.crc32(body).to_bytes(4, "little"))
    for content in contents:
        Path("a").write_bytes(content)
        with suppress(es.InputError):
            assert np.array_equal(run.decompress("a").pixels, np.load(file.with_suffix(".npy")))


def test_a_name_cannot_lead_out_of_the_folder(trained, bars):
    folder_of({"a.png": bars.pixels[0, ..., 0]})
    with zipfile.ZipFile("in.zip", "w") as archive:
        archive.writestr("../up.png", Path("in/a.png").read_bytes())
    trained.compress("in.zip", "a")
    with pytest.raises(es.InputError, match="leads out"):
        trained.decompress("a", "deep/out")
    assert not list(Path().rglob("up.png"))
