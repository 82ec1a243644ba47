"""A small network that is learnt from the real images in a second or two.

One layer of filters is found by k-means on whitened patches (Coates et al., 2011), and its
responses are pooled over a coarse grid. Where there are labels, a linear classifier sits on top.

A network that had fitted the real images would tell them from fresh ones, and so mark down a
perfect generator. The filters are too few to do that. The classifier comes in several copies, and
an image's hash sends it to the copy that no image with such a hash has trained.
"""

import hashlib
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from estimand.data.images import content_hashes
from estimand.metrics.features.network import FeatureNetwork
from estimand.metrics.features.resizing import area_weights
from estimand.training.compiling import compiled, in_blocks

FILTERS, LEARNT, PATCHES, ROUNDS = 64, 48, 20_000, 8
GRID, WIDTH = 4, 128
FITTED_IMAGES, BATCH = 5000, 50
FOLDS, RIDGE, MAX_CLASSES, LEAST_IN_A_CLASS = 5, 0.4, 1000, 5


class Filters(NamedTuple):
    kernel: Any  # (side, side, channels, filters)
    bias: Any


def local(pixels: np.ndarray, labels: np.ndarray | None = None) -> FeatureNetwork:
    """For uint8 images of the shape of `pixels`. The order of those does not matter."""
    hashes = content_hashes(pixels)
    rows = np.unique(hashes, return_index=True)[1][:FITTED_IMAGES]
    pixels, hashes, rng = pixels[rows], hashes[rows], np.random.default_rng(0)
    filters = learn_filters(pixels, rng)
    responses = pooled_responses(filters, pixels)
    centre, spread = responses.mean(axis=0), math.sqrt(responses.var(axis=0).sum()) or 1.0
    responses = (responses - centre) / spread
    # At random, since principal components would fit the real images better than fresh ones.
    projection = rng.standard_normal((len(centre), WIDTH), np.float32)
    head = None if labels is None else _classifier(responses, labels[rows], hashes % FOLDS)

    def embed(images: np.ndarray) -> np.ndarray:
        found = (pooled_responses(filters, images) - centre) / spread
        classes = [head.scores(found, content_hashes(images) % FOLDS)] if head else []
        return np.hstack([found @ projection, *classes])

    fitted = hashes.tobytes() + (head.targets.tobytes() if head else b"")
    recipe: dict[str, Any] = {
        "network": "local",
        "fitted_to": f"{len(rows)} real images, sha256 {hashlib.sha256(fitted).hexdigest()[:16]}",
        "resize": "scaled to cover {}x{} and cropped".format(*pixels.shape[1:3]),
    }
    if head is None:
        return FeatureNetwork(embed, recipe, batch=10 * BATCH)
    recipe["classifier_accuracy"] = round(head.accuracy, 3)
    return FeatureNetwork(
        embed, recipe, classify=lambda found: found[:, WIDTH:] * head.sharpness, batch=10 * BATCH
    )


def learn_filters(pixels: np.ndarray, rng: np.random.Generator, learnt: int = LEARNT) -> Filters:
    """Spherical k-means on whitened patches. Those left at random see noise, as the rest do not."""
    _, height, width, channels = pixels.shape
    side = 5 if _stride(pixels) == 1 else 6
    sides = min(side, height), min(side, width)
    windows = np.lib.stride_tricks.sliding_window_view(pixels, sides, axis=(1, 2))
    where = (rng.integers(length, size=PATCHES) for length in windows.shape[:3])
    patches = np.moveaxis(windows[tuple(where)], 1, 3).reshape(PATCHES, -1) / np.float32(255)
    mean = patches.mean(axis=0)
    patches -= mean
    variances, axes = np.linalg.eigh((patches.T @ patches).astype(float) / PATCHES)
    whitening = (axes / np.sqrt(variances + 0.05 * variances.mean() + 1e-6)).astype(np.float32)
    patches = patches @ whitening
    directions = rng.standard_normal((patches.shape[1], FILTERS), np.float32)
    centres = directions[:, :learnt]
    for _ in range(ROUNDS if learnt else 0):
        centres /= np.linalg.norm(centres, axis=0)
        responses = patches @ centres
        centres += patches.T @ (responses == responses.max(axis=1, keepdims=True))
    kernel = whitening @ (directions / np.linalg.norm(directions, axis=0))
    threshold = 0.5 * (len(kernel) > 8)  # In few dimensions it would leave a blind spot.
    return Filters(kernel.reshape(*sides, channels, FILTERS), -mean @ kernel - threshold)


def pooled_responses(filters: Filters, pixels: np.ndarray) -> np.ndarray:
    return in_blocks(lambda block, _: _respond(filters, block), pixels, BATCH)


def _stride(pixels: Any) -> int:
    return math.ceil(min(pixels.shape[1:3]) / 40)


@compiled
def _respond(filters: Filters, pixels: Array) -> Array:
    layout, strides = ("NHWC", "HWIO", "NHWC"), (_stride(pixels),) * 2
    values = pixels / np.float32(255)
    x = jax.lax.conv_general_dilated(
        values, filters.kernel, strides, "VALID", dimension_numbers=layout, precision="highest"
    )
    down, across = (area_weights(side, min(side, GRID)) for side in x.shape[1:3])
    x = jax.nn.relu(x + filters.bias[None, None, None]).reshape(len(x), -1, FILTERS)
    pooled = jnp.einsum("gp,npf->ngf", np.kron(down, across), x, precision="highest")
    return jnp.sqrt(pooled + 1e-3).reshape(len(x), -1)


class _Classifier(NamedTuple):
    scores: Callable[[np.ndarray, np.ndarray], np.ndarray]  # Of responses and their folds.
    sharpness: float  # Turns those into calibrated logits.
    accuracy: float
    targets: np.ndarray


def _classifier(responses: np.ndarray, labels: np.ndarray, folds: np.ndarray) -> _Classifier | None:
    """Ridge regression on the classes, once without each fold. None if the labels are too thin."""
    known = labels != ""
    classes, targets = np.unique(labels[known], return_inverse=True)
    if not 2 <= len(classes) <= min(MAX_CLASSES, len(targets) / LEAST_IN_A_CLASS):
        return None
    inputs, folds = responses[known], folds[known]
    wanted = np.eye(len(classes), dtype=np.float32)[targets]
    wanted -= (shares := wanted.mean(axis=0))
    parts = [(inputs[folds == fold], wanted[folds == fold]) for fold in range(FOLDS)]
    grams, pulls = np.array([x.T @ x for x, _ in parts]), np.array([x.T @ y for x, y in parts])
    ridge = RIDGE * np.eye(inputs.shape[1], dtype=np.float32)
    weights = np.linalg.solve(grams.sum(axis=0) - grams + ridge, pulls.sum(axis=0) - pulls)
    # So that the classes weigh about as much as all the other features together.
    gain = math.sqrt(WIDTH / np.sum(shares * (1 - shares)))

    def scores(found: np.ndarray, folds: np.ndarray) -> np.ndarray:
        return gain * ((found @ weights)[folds, np.arange(len(found))] + shares)

    held_out = scores(inputs, folds)
    behind = held_out - held_out[np.arange(len(targets)), targets][:, None]
    candidates = np.geomspace(0.1, 30, 24) / gain
    losses = [np.logaddexp.reduce(factor * behind, axis=1).sum() for factor in candidates]
    accuracy = float(np.mean(held_out.argmax(axis=1) == targets))
    return _Classifier(scores, float(candidates[np.argmin(losses)]), accuracy, targets)
