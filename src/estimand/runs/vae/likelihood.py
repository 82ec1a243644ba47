"""The figures of a VAE on images that it never trained on."""

import math
from typing import Any

import numpy as np

from estimand.errors import DivergedError
from estimand.estimate import Estimate
from estimand.metrics.codes import active_units
from estimand.metrics.likelihood import NATS, bits_per_dim, negative_log_likelihood
from estimand.models.latent import LatentModel
from estimand.runs.annealing import anneal
from estimand.runs.scoring import score_images
from estimand.runs.settings import Effort
from estimand.training.progress import progress_bar

# By default, as many images are importance-sampled as give this many decoder outputs a sample.
NLL_OUTPUTS, MIN_NLL_IMAGES = 500_000, 24


def likelihood_figures(
    vae: LatentModel, pixels: np.ndarray, effort: Effort, seed: int, progress: bool
) -> tuple[dict[str, Estimate], dict[str, Any]]:
    """The figures, and how they were made."""
    scores = score_images(vae, pixels, 1, seed)
    count = min(len(pixels), effort.nll_images or max(MIN_NLL_IMAGES, NLL_OUTPUTS // vae.outputs))
    order = np.random.default_rng(seed).permutation(len(pixels))
    with progress_bar("Evaluating", progress) as update:
        sampled = score_images(vae, pixels[order[:count]], effort.nll_samples, seed, update)
    # Where an image has many samples, they stand in for its single one.
    distortion = np.concatenate([sampled.distortion, scores.distortion[order[count:]]])
    rate = np.concatenate([sampled.rate, scores.rate[order[count:]]])
    if broken := int(np.sum(~np.isfinite(distortion + rate))):
        raise DivergedError(
            f"The model gives no finite likelihood for {broken:,} of {len(pixels):,} images. "
            "Train again with a lower --learning-rate."
        )
    nll = negative_log_likelihood(distortion + rate, sampled.negative_elbo - sampled.nll)
    figures = {
        "negative_elbo": Estimate.of_mean(distortion + rate, NATS),
        "nll": nll,
        "bits_per_dim": bits_per_dim(nll, math.prod(vae.shape)),
        "rate": Estimate.of_mean(rate, NATS),
        "distortion": Estimate.of_mean(distortion, NATS),
        "active_units": active_units(scores.code_mean, scores.code_variance),
    }
    method = {"nll_images": count}
    if effort.ais:
        annealed, how = anneal(vae, pixels[order], distortion + rate, effort, seed, progress)
        figures, method = figures | annealed, method | how
    return figures, method | {"nll_samples": int(effort.nll_samples)}
