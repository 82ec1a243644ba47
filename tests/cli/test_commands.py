import csv
import json
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file

import estimand as es

# A test run in the background would hand down a Ctrl-C that is ignored.
INTERRUPTIBLE = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
import estimand.__main__
"""


def python(code):
    return subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout


def test_help_imports_nothing_heavy():
    output = python(
        "import atexit, sys; from estimand.cli import main\n"
        "atexit.register(lambda: print({'jax', 'numpy', 'PIL'} & set(sys.modules)))\n"
        "main(['--help'])"
    )
    assert "train" in output
    assert output.endswith("set()\n")


def test_importing_changes_no_jax_setting():
    code = (
        "import jax; before = dict(jax.config.values); import estimand as es\n"
        "[getattr(es, name) for name in es.__all__]\n"
        "print([name for name, value in before.items() if jax.config.values[name] != value])"
    )
    assert python(code) == "[]\n"


def test_inspect_prints_exactly_one_json_object(estimand):
    np.save("a.npy", np.full((4, 1, 6, 5), -2.0))
    record = json.loads(estimand("inspect", "a.npy", "--range", -3, 2, "--json").out)
    assert list(record) == ["figures", "recipe", "warnings"]
    assert record["figures"]["mean"] == {"value": 51, "stderr": None, "unit": "of 255"}
    values = [
        record["figures"][name]["value"]
        for name in ("count", "height", "width", "channels", "classes", "skipped")
    ]
    assert values == [4, 6, 5, 1, 0, 0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("inspect nowhere", "no file or folder 'nowhere'"),
        ("train demo --minutes soon", "soon"),
        ("train demo --colour", "--colour"),
        ("train demo --out taken.npy", "never overwritten"),
        ("train demo --out taken.npy/run", "taken.npy"),
        ("evaluate .", "not an estimand run"),
        ("sample . --out taken.npy", "--overwrite"),
        ("encode . demo --out codes.xlsx", "a .npy file or a .csv file"),
        ("paint", "paint"),
    ],
)
def test_a_mistake_exits_2_with_a_message(estimand, tmp_path, arguments, message):
    (tmp_path / "taken.npy").write_text("mine")
    output = estimand(*arguments.split(), status=2)
    assert message in output.err
    assert (output.out, (tmp_path / "taken.npy").read_text()) == ("", "mine")


def test_sample_encode_and_evaluate_match_the_library(estimand, trained, tmp_path):
    estimand("sample", trained.path, "-n", 12, "--out", "a.npy", "--seed", 2)
    estimand("sample", trained.path, "-n", 12, "--out", "pngs", "--seed", 2)
    samples = trained.sample(12, seed=2)
    np.testing.assert_array_equal(np.load("a.npy"), samples)
    np.testing.assert_array_equal(es.load_images("pngs").pixels, samples)

    Image.fromarray(samples[0, ..., 0]).save("pngs/=cmd().png")
    estimand("encode", trained.path, "pngs", "--out", "codes.csv")
    estimand("encode", trained.path, "pngs", "--out", "codes.npy")
    header, *rows = csv.reader((tmp_path / "codes.csv").read_text().splitlines())
    assert (header[:2], rows[0][0]) == (["name", "z0"], "'=cmd().png")
    np.testing.assert_array_equal(np.float32([row[1:] for row in rows]), np.load("codes.npy"))
    np.testing.assert_allclose(np.load("codes.npy")[1:], trained.encode(samples), atol=1e-5)

    estimand("sample", trained.path, "--out", "pngs", "--overwrite", status=2)
    (tmp_path / "pngs/=cmd().png").unlink()
    estimand("sample", trained.path, "-n", 2, "--out", "pngs", "--overwrite")
    assert len(es.load_images("pngs")) == 2

    record = json.loads(estimand("evaluate", trained.path, "--nll-samples", 100, "--json").out)
    assert record["figures"] == trained.results.to_json()["figures"]


def test_a_run_killed_twice_resumes_to_the_weights_of_an_undisturbed_one(
    estimand, trained, bars, tmp_path
):
    np.save("bars.npy", bars.pixels)
    arguments = ["train", "bars.npy", "--epochs", "30", "--nll-samples", "100"]
    checkpoint, seen = tmp_path / "runs" / "bars-1" / "checkpoint.safetensors", None
    for stop, status, extra in ((signal.SIGKILL, -9, []), (signal.SIGINT, 130, ["--resume"])):
        process = subprocess.Popen(
            [sys.executable, "-c", INTERRUPTIBLE, *arguments, *extra],
            stderr=subprocess.PIPE,
            text=True,
        )
        while process.poll() is None and not (
            checkpoint.exists() and checkpoint.stat().st_mtime_ns != seen
        ):
            time.sleep(0.005)
        process.send_signal(stop)
        errors = process.communicate()[1]
        assert process.returncode == status, errors
        seen = checkpoint.stat().st_mtime_ns
    assert "--resume" in errors

    record = json.loads(estimand(*arguments, "--resume", "--json").out)
    assert record == json.loads((checkpoint.parent / "metrics.json").read_text())
    np.testing.assert_equal(
        *(load_file(run / "weights.safetensors") for run in (checkpoint.parent, trained.path))
    )
    estimand(*arguments, "--out", checkpoint.parent, status=2)


def test_edit_and_interpolate_write_images(estimand, trained, bars, tmp_path):
    for name, pixels in zip("ab", bars.pixels, strict=False):
        Image.fromarray(pixels[..., 0]).save(f"{name}.png")
    estimand("interpolate", trained.path, "a.png", "b.png", "-n", 3, "--out", "path.npy")
    estimand("edit", trained.path, "a.png", "--label", 3, "--strength", "-0.5", "--out", "e.npy")
    np.testing.assert_array_equal(np.load("path.npy"), trained.interpolate(*bars.pixels[:2], 3))
    np.testing.assert_array_equal(
        np.load("e.npy"), trained.edit(bars[:1], trained.direction(3), -0.5)
    )
    assert "loss is for GANs" in estimand("train", "demo", "--loss", "hinge", status=2).err
    assert "augment is for GANs" in estimand("train", "demo", "--no-augment", status=2).err


def test_codes_that_encode_wrote_are_judged_with_their_labels(estimand, trained, bars):
    np.savez("bars.npz", images=bars.pixels[:240], labels=bars.labels[:240] // 8)
    estimand("encode", trained.path, "bars.npz", "--out", "codes.csv")
    figures = json.loads(estimand("latents", "codes.csv", "--json").out)["figures"]
    assert figures["knn_accuracy"]["value"] > 0.9
    np.save("short.npy", bars.labels[:80])
    assert (
        "80 rows of labels for 240"
        in estimand("latents", "codes.csv", "--labels", "short.npy", status=2).err
    )


def test_compress_and_decompress_keep_the_array_and_overwrite_nothing(estimand, trained, bars):
    np.save("bars.npy", bars.pixels[:50, ..., 0])
    packing = ("compress", trained.path, "bars.npy", "--out", "bars.est")
    figures = json.loads(estimand(*packing, "--json").out)["figures"]
    assert figures["bits_per_dim"]["value"] < figures["xz_bits_per_dim"]["value"]
    assert "already exists" in estimand(*packing, status=2).err
    estimand("decompress", trained.path, "bars.est", "--out", "bars.npy", status=2)
    estimand("decompress", trained.path, "bars.est", "--out", "back.npy")
    np.testing.assert_array_equal(np.load("back.npy"), np.load("bars.npy"), strict=True)


def test_policy_trains_compares_and_is_evaluated_again(estimand):
    output = estimand("policy", "LQR", "--method", "ARS", "--steps", "4e3", "--json")
    figures = json.loads(output.out)["figures"]
    assert figures["steps"]["value"] == 4000 and figures["return"]["value"] > -3
    assert json.loads(estimand("evaluate", "runs/LQR-1", "--json").out)["figures"] == figures
    assert "but an estimand policy" in estimand("sample", "runs/LQR-1", "--out", "x", status=2).err
    output = estimand("policy", "lqr", "--method", "fit-model", "--seeds", 2, "--steps", 100)
    assert "return[random-search]" in output.out
