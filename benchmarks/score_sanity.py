"""Whether the default scores move the right way as real images are spoilt, and catch copies.

Usage: score_sanity.py CIFAR CIFAR_JPEG. The second holds the first's images as JPEG files, in
train/CLASS and test/CLASS folders and in the same order.
"""

import sys

import numpy as np
from common import describe_machine, header, row
from scipy.ndimage import gaussian_filter

import estimand as es

COUNT = 500
NAMES = ("frechet", "kernel", "precision", "recall", "density", "coverage")


def harms(images):
    fresh, rng = images.pixels[:COUNT], np.random.default_rng(0)
    kinds = np.unique(images.labels, return_inverse=True)[1]
    yield "None", fresh
    for sigma in (0.5, 1, 2):
        blurred = gaussian_filter(fresh.astype(float), (0, sigma, sigma, 0))
        yield f"Blur, sd {sigma}", blurred.round().astype(np.uint8)
    for sigma in (5, 15, 40):
        yield f"Noise, sd {sigma}", rng.normal(fresh, sigma).round().clip(0, 255).astype(np.uint8)
    for kept in (8, 5, 2):
        yield f"{kept} classes of 10", images.pixels[kinds < kept][:COUNT]


def twins(images, jpegs):
    """The JPEG of each image: the k-th of a class in one set is the k-th in the other."""
    rows = np.empty(len(images), int)
    for ours, theirs in zip(images.classes, jpegs.classes, strict=True):
        mine = images.labels == ours
        rows[mine] = np.flatnonzero(jpegs.labels == theirs)[: mine.sum()]
    return jpegs.pixels[rows]


if __name__ == "__main__":
    describe_machine()
    cifar, jpegs = map(es.load_images, sys.argv[1:3])
    train, test = (cifar[cifar.split == part] for part in ("train", "test"))
    header("Harm", *NAMES, "Classes named as dropped")
    for harm, pixels in harms(train):
        results = es.score(test[:COUNT], pixels, progress=False)
        dropped = sum(note.count("%)") for note in results.warnings if "dropping" in note)
        row(harm, *(results[name].digits for name in NAMES), dropped)
    row("Floor", *(results[f"{name}_floor"].digits for name in NAMES), "")

    train_jpegs = jpegs[jpegs.split == "train"]
    copies = twins(train, train_jpegs)
    unseen = np.concatenate(
        [train_jpegs.pixels[train_jpegs.labels == c][-400:] for c in jpegs.classes]
    )
    header("Samples", "Count", "copied")
    for name, pixels in (("JPEG twins", copies), ("Fresh JPEGs", unseen)):
        results = es.score(test, pixels, train=train, features="local", quick=True)
        row(name, len(pixels), results["copied"].digits)
