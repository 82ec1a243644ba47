"""The latent metrics of a run's codes, and the pictures that only a decoder can add to them."""

import math
from collections.abc import Callable

import numpy as np

from estimand.data import Images
from estimand.data.images import blocks
from estimand.data.tables import column_of
from estimand.estimate import Results
from estimand.models.latent import LatentModel
from estimand.report.page import Section
from estimand.report.pictures import image_grid
from estimand.representation.targets import LEAST_ROWS
from estimand.representation.verdict import in_order
from estimand.runs.codes import encode

PIXEL_SIDE, TRAVERSED = 64, 10


def latent_figures(model: LatentModel, images: Images, seed: int) -> Results:
    """What `es.latents` gives for these images' codes, with pixels and PCA beside the probes."""
    if len(images) < LEAST_ROWS:
        note = f"The factors need {LEAST_ROWS} images to be scored, and there are {len(images)}."
        return Results({}, {}, [note] * bool(images.factors))
    from estimand.representation.figures import judge_codes  # scikit-learn is slow to import.

    labels = {} if images.labels is None else {"label": column_of(images.labels, typed=False)}
    pixels = _at_most_64_a_side(images.pixels).reshape(len(images), -1) if labels else None
    found = judge_codes(encode(model, images.pixels), labels, images.factors or {}, seed, pixels)
    return Results(in_order(found), {"latent_metrics": found.recipe}, found.warnings)


def traversals(
    decode: Callable[[np.ndarray], np.ndarray], codes: np.ndarray, columns: int
) -> Section:
    widest = np.sort(np.argsort(-codes.std(axis=0), kind="stable")[:TRAVERSED])
    low, high = np.quantile(codes, [0.02, 0.98], axis=0)
    steps = np.linspace(low, high, columns)
    grid = np.tile(codes[0], (len(widest), columns, 1))
    grid[np.arange(len(widest)), :, widest] = steps[:, widest].T
    images = decode(grid.reshape(-1, codes.shape[1]))
    return Section(
        "Traversals",
        "One image's code, with one latent moved across its range in each row. These are the "
        f"latents that vary most, from the top: {', '.join(f'z{at}' for at in widest)}.",
        [image_grid(np.stack(np.split(images, len(widest))), "Latent traversals")],
    )


def _at_most_64_a_side(pixels: np.ndarray) -> np.ndarray:
    _, height, width, channels = pixels.shape
    if (step := min(math.ceil(max(height, width) / PIXEL_SIDE), height, width)) == 1:
        return pixels
    shape = (-1, height // step, step, width // step, step, channels)
    whole = (block[:, : shape[1] * step, : shape[3] * step] for block in blocks(pixels))
    return np.concatenate([x.reshape(shape).mean(axis=(2, 4)).round().astype("u1") for x in whole])
