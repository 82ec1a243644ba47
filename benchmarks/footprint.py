"""Every command and entry point: time and peak memory, cold and warm, at two sizes ten times apart.

Usage: footprint.py [WORD...], for the rows with one of the words. Later rows need "train".
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import describe_machine, header, in_fresh_process, row
from PIL import Image

import estimand as es

SMALL = 3000
FIT = """
import numpy as np, numpyro, numpyro.distributions as d, estimand as es
rng = np.random.default_rng(0)
x = rng.normal(size=({n}, 6))
y = rng.negative_binomial(3, 1 / (1 + np.exp(x @ rng.normal(0, 0.3, 6))))
def model(x, y):
    w, r = numpyro.sample("w", d.Normal().expand([6])), numpyro.sample("r", d.LogNormal())
    numpyro.sample("y", d.NegativeBinomialLogits(r, x @ w), obs=y)
assert es.fit(model, dict(x=x, y=y)).reliable
"""
GRADIENT = """
import jax, numpy as np, estimand as es
def one(g, rate):
    g.cost("error", (g.sample("z", es.distributions.Poisson(rate)) - 2) ** 2)
loss = es.expectation(lambda g, rates: g.map("each", one, rates))
np.asarray(jax.jit(jax.grad(loss))(np.ones({n}, "f4"), jax.random.key(0)))
"""
# {n} is the size, and {out} a new name each time. Later rows read the first run of each size.
ROWS = {
    "inspect": "inspect {n}-pngs",
    "inspect, photographs": "inspect {n}-photos",
    "train, 2 epochs": "train {n}.npz --epochs 2 --out {out}run",
    "evaluate": "evaluate {n}-cold-run",
    "sample": "sample {n}-cold-run -n {n} --out {out}samples.npy",
    "encode": "encode {n}-cold-run {n}.npz --out {out}codes.npy",
    "edit": "edit {n}-cold-run {n}.npz --label Bag --out {out}edited.npy",
    "interpolate": "interpolate {n}-cold-run {n}-pngs/0.png {n}-pngs/1.png --out {out}way.npy",
    "compress": "compress {n}-cold-run {n}.npz --out {out}packed.est",
    "decompress": "decompress {n}-cold-run {n}-cold-packed.est --out {out}back.npy",
    "latents": "latents {n}-cold-codes.npy --labels {n}-labels.npy",
    "score, local": "score --real {n}.npz --generated {n}-cold-samples.npy --features local",
    "study, 3 runs": "study {n}.npz --models vae --trials 2 --seeds 1 --epochs 2 --out {out}study",
    "policy": "policy InvertedPendulum-v5 --steps {n}0 --out {out}policy",
    "es.fit": FIT,
    "es.expectation": GRADIENT,
}


def measure(command, cache):
    """Seconds, and the gigabytes of its largest process."""
    started, quiet = time.perf_counter(), subprocess.DEVNULL
    arguments = ["-c", command] if "\n" in command else ["-m", "estimand", *command.split()]
    variables = os.environ | {"ESTIMAND_CACHE": cache}
    process = subprocess.Popen(
        [sys.executable, *arguments], stdout=quiet, stderr=quiet, env=variables
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e9


def write_inputs():
    """Distinct 26x22 images, cut from the demo's with a little noise, and 12-megapixel JPEGs."""
    rng, demo = np.random.default_rng(0), es.load_images("demo")
    pixels = np.concatenate([demo.pixels[:, 1:27, at : at + 22, 0] for at in range(5)])
    pixels, labels = pixels ^ rng.integers(0, 2, pixels.shape, np.uint8), np.tile(demo.labels, 5)
    for count in (SMALL, 10 * SMALL):
        np.savez(f"{count}.npz", images=pixels[:count], labels=labels[:count])
        np.save(f"{count}-labels.npy", labels[:count])
        for kind in ("pngs", "photos"):
            Path(f"{count}-{kind}").mkdir()
        for at, image in enumerate(pixels[:count]):
            Image.fromarray(image).save(f"{count}-pngs/{at}.png")
        for at in range(count // 300):
            colour = Image.fromarray(pixels[3 * at : 3 * at + 3].transpose(1, 2, 0))
            colour.resize((4000, 3000), Image.Resampling.BILINEAR).save(f"{count}-photos/{at}.jpg")


def main(*words):
    describe_machine()
    header("Job", "Cold, s", "Warm, s", "GB", "Ten times: cold, s", "Warm, s", "GB")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        in_fresh_process(write_inputs)  # A child's peak memory starts from its parent's.
        for name, command in ROWS.items():
            if words and not any(word in name for word in words):
                continue
            cells = []
            for count in (SMALL, 10 * SMALL):
                shutil.rmtree("cache", ignore_errors=True)
                runs = [
                    measure(command.format(n=count, out=f"{count}-{state}-"), f"{folder}/cache")
                    for state in ("cold", "warm")
                ]
                cells += [f"{seconds:.1f}" for seconds, _ in runs] + [f"{runs[0][1]:.2f}"]
            row(name, *cells)


if __name__ == "__main__":
    main(*sys.argv[1:])
