"""Candidates for the local network: how clearly each sees mild harm, and how well it knows classes.

Usage: local_features.py IMAGES...
"""

import sys
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
from common import describe_machine, header, row
from scipy.ndimage import gaussian_filter
from scipy.spatial.distance import cdist

import estimand as es
from estimand.metrics.features import local

COUNT = 1500


def with_learnt(count, real):
    with mock.patch.object(local, "learn_filters", partial(local.learn_filters, learnt=count)):
        return local.local(real.pixels)


CANDIDATES = {
    "Pixels": lambda real: lambda pixels: pixels.reshape(len(pixels), -1) / 64,
    "Codes of a VAE, trained for 10 s": lambda real: (
        es.train(real, minutes=1 / 6, evaluate=False, progress=False).encode
    ),
    "Random filters": partial(with_learnt, 0),
    "Learnt filters": partial(with_learnt, local.FILTERS),
    "Both (no labels)": lambda real: local.local(real.pixels),
    "Both, and a classifier": lambda real: local.local(real.pixels, real.labels),
}


def measure(path):
    images, rng = es.load_images(path), np.random.default_rng(1)
    images = images[rng.permutation(np.flatnonzero(images.split == "train"))]
    real, rest = images[:COUNT], images[COUNT:]
    fresh = rest.pixels[:COUNT]
    harmed = [
        gaussian_filter(fresh.astype(float), (0, 0.5, 0.5, 0)),
        rng.normal(fresh, 10),
        rest.pixels[np.isin(rest.labels, rest.classes[:8])][:COUNT],
    ]
    for make in CANDIDATES.values():
        network = make(real)
        ours = network(real.pixels)
        found = [network(pixels.round().clip(0, 255).astype(np.uint8)) for pixels in harmed]
        kernels = [es.metrics.kernel_distance(ours, features) for features in found]
        guesses = real.labels[cdist(network(fresh), ours).argmin(axis=1)]
        yield [
            *(k.value / k.stderr for k in kernels),
            100 * np.mean(guesses == rest.labels[:COUNT]),
        ]


if __name__ == "__main__":
    describe_machine()
    print("Each cell:", ", ".join(Path(path).name for path in sys.argv[1:]))
    table = np.transpose([list(measure(path)) for path in sys.argv[1:]], (1, 2, 0))
    header("Features", "Blur", "Noise", "Two classes lost", "Nearest neighbour, %")
    for name, cells in zip(CANDIDATES, table, strict=True):
        row(name, *(", ".join(str(round(value)) for value in cell) for cell in cells))
