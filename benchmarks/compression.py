"""Real files of MNIST's test set. Usage: compression.py MNIST GREY_MINUTES BINARY_MINUTES

Each command is a fresh process, and decompress has another thread count. PYTHON names another
interpreter to decompress with, such as one with another JAX. Runs are kept in runs/, and reused.
"""

import json
import math
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from common import describe_machine, header, row

import estimand as es

RIVALS = ("png", "webp", "bz2", "xz")


def command(python, threads, *arguments):
    started, env = time.monotonic(), os.environ | {"OPENBLAS_NUM_THREADS": str(threads)}
    words = [python, "-m", "estimand", *map(str, arguments), "--overwrite", "--json"]
    done = subprocess.run(words, env=env, stdout=subprocess.PIPE, check=True)
    return es.Results.from_json(json.loads(done.stdout)), time.monotonic() - started


if __name__ == "__main__":
    describe_machine()
    images = es.load_images(sys.argv[1])
    kinds = {
        "grey": images.pixels,
        "binarised": np.random.default_rng(0).random(images.pixels.shape, "f") * 255
        < images.pixels,
    }
    header("Images", "Minutes", "File", "ELBO", *RIVALS, "Images a second", "Back", "Exact")
    for (kind, pixels), minutes in zip(kinds.items(), map(float, sys.argv[2:]), strict=True):
        folder, test = Path("runs", f"{kind}-{minutes:g}"), pixels[images.split == "test"]
        options = {"test": test, "minutes": minutes, "nll_samples": 1, "progress": False}
        # Binarising afresh at each step is the usual way to learn this distribution.
        likelihood = "logistic" if kind == "grey" else "bernoulli"
        train = images.pixels[images.split == "train"]
        run = es.train(train, out=folder, resume=True, likelihood=likelihood, **options)
        source, packed, back = (
            folder.with_name(kind + end) for end in (".npy", ".est", "-back.npy")
        )
        np.save(source, test)
        results, there = command(sys.executable, 2, "compress", folder, source, "--out", packed)
        other = os.environ.get("PYTHON", sys.executable)
        _, home = command(other, 1, "decompress", folder, packed, "--out", back)
        sizes = (f"{results[f'{name}_bits_per_dim'].value:.3f}" for name in RIVALS)
        bound = run.results["negative_elbo"].value / test[0].size / math.log(2)
        own = (f"{bits:.4f}" for bits in (results["bits_per_dim"].value, bound))
        speeds = (f"{len(test) / seconds:,.0f}" for seconds in (there, home))
        row(kind, f"{minutes:g}", *own, *sizes, *speeds, np.array_equal(np.load(back), test))
