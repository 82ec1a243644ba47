"""Each gives a right result or a clear error, and loses nothing."""

import errno
import io
import json
import os
import shutil
import struct
import subprocess
import sys
import zipfile
import zlib
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import estimand as es
from estimand.storage.folders import sole_writer

TESTS = Path(__file__).parents[1]
FOLDERS = [
    TESTS / "policy/stored/1-neural",
    TESTS / "policy/stored/1-comparison",
    TESTS / "studies/stored/1",
    TESTS / "runs/stored/version-4-factors",
    *(TESTS / "inference/stored").glob("*/"),
]
WRITERS = {
    "train": ["train", "bars.npy", "--epochs", 1],
    "study": ["study", "bars.npy", "--models", "vae"],
    "policy": ["policy", "lqr", "--method", "ars", "--steps", 4000],
}


@pytest.mark.parametrize("command", ["train", "study"])
@pytest.mark.parametrize(
    ("pixels", "message"),
    [
        (np.zeros((0, 8, 8)), "It is empty"),
        (np.arange(64).reshape(1, 8, 8), "at least 3 different images"),
        (np.full((200, 8, 8), 7), "at least 3 different images"),
    ],
    ids=["none", "one", "constant"],
)
def test_sets_with_nothing_to_learn(estimand, command, pixels, message):
    np.save("a.npy", pixels.astype(np.uint8))
    assert message in estimand(command, "a.npy", "--out", "out", status=2).err
    assert not Path("out").exists()


@pytest.mark.parametrize("stored", FOLDERS, ids=lambda folder: folder.parent.parent.name)
def test_a_truncated_foreign_or_future_folder(stored, tmp_path):
    folder = shutil.copytree(stored, tmp_path / "copy")
    expected = es.load(folder).results
    for path in filter(Path.is_file, folder.rglob("*")):
        whole = path.read_bytes()
        for content in (whole[: len(whole) // 2], b"{}", b"[]"):
            path.write_bytes(content)
            try:
                assert es.load(folder).results == expected
            except es.InputError as error:
                assert path.name in str(error)
        path.write_bytes(whole)
    manifest = next(filter(Path.exists, (folder / "run.json", folder / "posterior.json")))
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 99}))
    with pytest.raises(es.InputError, match="Upgrade estimand"):
        es.load(folder)


@pytest.mark.parametrize("command", WRITERS)
def test_an_output_that_is_busy_or_cannot_be_written(estimand, bars, command):
    np.save("bars.npy", bars.pixels)
    with sole_writer(Path("busy")):
        assert "Another process" in estimand(*WRITERS[command], "--out", "busy", status=2).err
    assert "Not a directory" in estimand(*WRITERS[command], "--out", "bars.npy/out", status=2).err


@pytest.mark.parametrize("writes", [0, 1, 2, 3])
def test_after_a_full_disk_the_same_command_finishes(estimand, writes):
    full = [None] * writes + [OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))]
    with mock.patch("os.fsync", side_effect=full):
        error = estimand(*WRITERS["policy"], "--out", "out", status=2).err
    assert "No space left" in error and "'out/" in error
    estimand(*WRITERS["policy"], "--out", "out", "--resume")
    assert es.load("out").results["steps"].value == 4000
    assert not list(Path("out").glob("*.partial"))


def png_claiming(side):
    def chunk(name, body):
        return (
            struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))
        )

    header = chunk(b"IHDR", struct.pack(">2I5B", side, side, 8, 2, 0, 0, 0))
    return (
        b"\x89PNG\r\n\x1a\n"
        + header
        + chunk(b"IDAT", zlib.compress(bytes(99)))
        + chunk(b"IEND", b"")
    )


def npy_claiming(*shape):
    header = {"descr": "|u1", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), header)
    return file.getvalue() + bytes(99)


@pytest.mark.parametrize(
    ("archive", "name", "content"),
    [
        ("a.zip", "huge.png", png_claiming(60_000)),
        ("a.zip", "large.png", png_claiming(13_000)),
        ("a.npz", "images.npy", npy_claiming(10**6, 500, 500)),
        ("a.zip", "a-idx3-ubyte", struct.pack(">4I", 0x803, 10**6, 200, 200) + bytes(99)),
    ],
    ids=["huge", "large", "npz", "idx"],
)
def test_what_claims_to_be_enormous_is_refused_within_a_gigabyte(archive, name, content, tmp_path):
    with zipfile.ZipFile(tmp_path / archive, "w") as file:
        file.writestr(name, content)
    capped = (
        "import resource as r; r.setrlimit(r.RLIMIT_DATA, (2**30,) * 2); import estimand.__main__"
    )
    command = [sys.executable, "-c", capped, "inspect", tmp_path / archive]
    done = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    )
    assert done.returncode == 2 and done.stderr.startswith("Error: ")
    assert "Out of memory" not in done.stderr


STORED = TESTS / "runs/stored/version-4-factors"
INTO_LOCKED = {name: [*words, "--out", "locked/out"] for name, words in WRITERS.items()} | {
    "sample": ["sample", STORED, "--out", "locked/a.npy"],
    "latents": ["latents", "codes.npy", "--report", "locked/a.html"],
    "score": [
        "score",
        "--real",
        "codes.npy",
        "--generated",
        "codes.npy",
        "--report",
        "locked/a.html",
    ],
}


def bound_by_permissions(*words, cwd, **variables):
    """As any user but root would run it."""
    lowered = ["setpriv", "--bounding-set=-dac_override"] * (os.geteuid() == 0)
    if lowered and subprocess.run(" ".join([*lowered, "true"]), shell=True).returncode:
        pytest.skip("Root cannot give up its right to write everywhere.")
    command = [*lowered, sys.executable, "-m", "estimand", *map(str, words)]
    return subprocess.run(
        command, cwd=cwd, capture_output=True, text=True, env=os.environ | variables
    )


@pytest.mark.parametrize("command", INTO_LOCKED)
def test_a_read_only_output(bars, rng, tmp_path, command):
    np.save(tmp_path / "bars.npy", bars.pixels)
    np.save(tmp_path / "codes.npy", rng.normal(size=(60, 3)))
    (tmp_path / "locked").mkdir(0o555)
    done = bound_by_permissions(*INTO_LOCKED[command], cwd=tmp_path)
    assert done.returncode == 2 and "Traceback" not in done.stderr
    assert "Permission denied" in done.stderr and "locked" in done.stderr


def test_a_read_only_run_and_cache_can_still_be_used(tmp_path):
    for path in [run := shutil.copytree(STORED, tmp_path / "run"), *run.iterdir()]:
        path.chmod(0o555)
    done = bound_by_permissions(
        "sample", run, "--out", "a.npy", cwd=tmp_path, ESTIMAND_CACHE=str(run)
    )
    assert done.returncode == 0, done.stderr
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), es.load(STORED).sample(64))
