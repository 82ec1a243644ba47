"""A trained VAE's samples, and how good they are."""

import jax
import numpy as np
from jax import Array

from estimand.data import Images
from estimand.data.limits import allocate
from estimand.estimate import Results
from estimand.metrics.bias import LEAST_ROWS
from estimand.models.vae import VAE
from estimand.runs.scoring import block_size
from estimand.scores.extraction import Extractor
from estimand.scores.figures import score_vectors
from estimand.scores.verdict import class_warnings
from estimand.training.compiling import compiled, seeded_key

# As many real images are scored as hold this many values, within these bounds.
SCORED_VALUES, FEW_SCORED, MANY_SCORED = 1 << 23, 1000, 5000
LEAST_SAMPLES = 200


def sample_images(vae: VAE, count: int, seed: int, noise: bool = False) -> np.ndarray:
    pixels, size = allocate((count, *vae.shape)), block_size(vae)
    key = seeded_key(seed, 3)
    for number, start in enumerate(range(0, count, size)):
        block = _sample(vae, key, np.asarray(number, np.int32), size, noise)
        pixels[start : start + size] = np.asarray(block)[: count - start]
    return pixels


def score_samples(vae: VAE, real: Images, seed: int) -> Results:
    """What `score` gives with the local network, for a few seconds' worth of `real`."""
    if len(real) < 2:
        return Results({}, {}, ["There are no sample metrics, which take two or more images."])
    count = int(np.clip(SCORED_VALUES // real.pixels[0].size, FEW_SCORED, MANY_SCORED))
    # Whatever the seed, so that every evaluation on these images has the same network.
    real = real[np.random.default_rng(0).permutation(len(real))[:count]]
    pixels = sample_images(vae, max(len(real), LEAST_SAMPLES), seed)
    samples = Images(pixels, [""] * len(pixels), real.preparation)
    found = score_vectors(*Extractor("local")(real, samples, progress=False), False, int(seed))
    warnings = class_warnings(found)
    if len(real) < LEAST_ROWS:
        warnings.append(f"Sample metrics on only {len(real)} images are rough, and have no floors.")
    return Results(found.figures, {"sample_metrics": found.recipe}, warnings)


@compiled
def _sample(vae: VAE, key: Array, number: Array, count: int, noise: bool) -> Array:
    code_key, noise_key = jax.random.split(jax.random.fold_in(key, number))
    return vae.decode(vae.prior.sample(code_key, count), noise_key if noise else None)
