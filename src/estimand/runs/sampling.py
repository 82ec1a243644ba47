"""A trained model's samples, and how good they are."""

import jax
import numpy as np
from jax import Array

from estimand.data import Images
from estimand.data.limits import allocate
from estimand.estimate import Results
from estimand.metrics.bias import LEAST_ROWS
from estimand.models.latent import LatentModel
from estimand.models.priors import Prior
from estimand.runs.codes import decode_block
from estimand.scores.extraction import Extractor
from estimand.scores.figures import score_vectors
from estimand.scores.verdict import sample_warnings
from estimand.training.compiling import compiled, seeded_key

# As many real images are scored as hold this many values, within these bounds.
SCORED_VALUES, FEW_SCORED, MANY_SCORED = 1 << 23, 1000, 5000


def sample_images(
    model: LatentModel, count: int, seed: int, noise: bool, label: int = -1
) -> np.ndarray:
    """Of the class with this number, or with -1 of any."""
    pixels, size = allocate((count, *model.shape)), model.block_size
    key = seeded_key(seed, 3)
    for number, start in enumerate(range(0, count, size)):
        codes, pixel_key = _draw(model.prior, key, np.int32(number), np.full(size, label, np.int32))
        block = decode_block(model, codes, pixel_key if noise else None)
        pixels[start : start + size] = np.asarray(block)[: count - start]
    return pixels


def scored_count(real: Images) -> int:
    return int(np.clip(SCORED_VALUES // real.pixels[0].size, FEW_SCORED, MANY_SCORED))


def score_samples(model: LatentModel, real: Images, seed: int, noise: bool) -> Results:
    """What `score` gives with the local network, for a few seconds' worth of `real`."""
    if len(real) < 2:
        return Results({}, {}, ["There are no sample metrics, which take two or more images."])
    # Whatever the seed, so that every evaluation on these images has the same network.
    real = real[np.random.default_rng(0).permutation(len(real))[: scored_count(real)]]
    pixels = sample_images(model, len(real), seed, noise)
    samples = Images(pixels, [""] * len(pixels), real.preparation)
    found = score_vectors(*Extractor("local")(real, samples, progress=False), False, int(seed))
    warnings = sample_warnings(found)
    if len(real) < LEAST_ROWS:
        warnings.append(f"Sample metrics on only {len(real)} images are rough, and have no floors.")
    return Results(found.figures, {"sample_metrics": found.recipe}, warnings)


@compiled
def _draw(prior: Prior, key: Array, number: Array, labels: Array) -> tuple[Array, Array]:
    code_key, pixel_key = jax.random.split(jax.random.fold_in(key, number))
    return prior.given(code_key, labels), pixel_key
