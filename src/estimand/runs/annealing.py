"""A VAE's likelihood by annealing, how accurate that is, and where its ELBO falls short."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial

from estimand.errors import DivergedError
from estimand.estimate import Estimate
from estimand.metrics.annealing import Annealed, annealed_likelihood, steps_taken
from estimand.metrics.likelihood import NATS, negative_log_likelihood
from estimand.models.latent import LatentModel
from estimand.networks.architectures import from_planes
from estimand.runs.settings import Effort
from estimand.training.compiling import compiled, seeded_key
from estimand.training.progress import progress_bar

CHAINS = 4
# By default, as many images are annealed as give this many decoder outputs.
AIS_OUTPUTS, FEW_IMAGES, MANY_IMAGES = 25_000, 4, 128


def anneal(
    vae: LatentModel,
    pixels: np.ndarray,
    negative_elbo: np.ndarray,
    effort: Effort,
    seed: int,
    show: bool,
) -> tuple[dict[str, Estimate], dict[str, Any]]:
    """The figures, and how they were made. `pixels` are in random order, each with its ELBO."""
    wanted = effort.ais_images or int(np.clip(AIS_OUTPUTS // vae.outputs, FEW_IMAGES, MANY_IMAGES))
    count = min(len(pixels), wanted)
    blocks = -(-count // max(FEW_IMAGES, vae.block_size // CHAINS))
    size = -(-count // blocks)

    def walk(images: Array, exact: Array | None, number: int, tell: Callable) -> Annealed:
        return annealed_likelihood(
            Partial(LatentModel.log_joint, vae),
            images,
            *_guess(vae, images),
            exact=exact,
            steps=effort.ais_steps,
            chains=CHAINS,
            seed=int(np.random.default_rng([seed, number]).integers(2**31)),
            progress=tell,
        )

    with progress_bar("Annealing", show) as update:
        parts = []
        for at in range(blocks):
            block = pixels[np.arange(at * size, (at + 1) * size) % count]
            images = _observe(vae, block, seeded_key(seed, 4, at))
            parts.append(walk(images, None, at, lambda d, at=at: update((at + d) / (blocks + 2))))
        images, codes = _simulate(vae, seeded_key(seed, 5), size)
        simulated = walk(images, codes, blocks, lambda d: update((blocks + 2 * d) / (blocks + 2)))
    log_p, encoded, fitted = (
        np.concatenate([getattr(part, name) for part in parts])[:count]
        for name in ("lower", "start_elbo", "fitted_elbo")
    )
    assert simulated.upper is not None
    if not np.isfinite([*log_p, *encoded, *fitted, *simulated.lower, *simulated.upper]).all():
        raise DivergedError(
            "Annealing met a likelihood that is not finite. Look for a log, root or division in "
            "the decoder, or evaluate without --ais."
        )
    figures = {
        "nll_ais": negative_log_likelihood(negative_elbo, log_p - encoded),
        "amortisation_gap": Estimate.of_mean(fitted - encoded, NATS),
        "approximation_gap": Estimate.of_mean(log_p - fitted, NATS),
        "simulated_nll_upper": Estimate.of_mean(-simulated.lower, NATS),
        "simulated_nll_lower": Estimate.of_mean(-simulated.upper, NATS),
        "ais_gap": Estimate.of_mean(simulated.upper - simulated.lower, NATS),
    }
    return figures, {
        "ais_images": count,
        "ais_steps": steps_taken(effort.ais_steps),
        "ais_chains": CHAINS,
    }


@compiled
def _observe(vae: LatentModel, pixels: Array, key: Array) -> Array:
    return vae.likelihood.observe(key, pixels)


@compiled
def _guess(vae: LatentModel, images: Array) -> tuple[Array, Array]:
    posterior = vae.posterior(images)
    room = (0, 0), (0, vae.prior.hidden)
    return jnp.pad(posterior.mean, room), jnp.pad(posterior.scale, room, constant_values=1)


@compiled
def _simulate(vae: LatentModel, key: Array, count: int) -> tuple[Array, Array]:
    code_key, noise_key = jax.random.split(key)
    whole = vae.prior.sample_with_hidden(code_key, count)
    outputs = vae.decoder(whole[:, : whole.shape[1] - vae.prior.hidden])
    return from_planes(vae.likelihood.sample(noise_key, outputs), vae.shape), whole
