"""One training step at batch 128, against eager float32 PyTorch on the same network.

python benchmarks/training_step.py
"""

import itertools
import time
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import torch
from common import describe_machine, header, row
from torch_mirror import mirror

from estimand.models.latent import LatentModel
from estimand.models.likelihoods import Bernoulli
from estimand.models.priors import StandardNormal
from estimand.networks.architectures import CropToPlanes
from estimand.networks.convolution import Downsample, Upsample
from estimand.networks.layers import Activation, Linear, Reshape, Stack
from estimand.runs.recipe import Facts
from estimand.runs.settings import Settings
from estimand.runs.vae.learning import vae_learner
from estimand.runs.vae.recipe import choose_recipe
from estimand.training.compiling import noise_key
from estimand.training.descent import Descent, micro_batch_for
from estimand.training.loop import compile_steps

BATCH, ROUNDS = 128, 7
rng = np.random.default_rng(0)


def plain_dense():
    encoder = [Reshape((-1,)), Linear(rng, 784, 512), Activation(), Linear(rng, 512, 32)]
    decoder = [Linear(rng, 16, 512), Activation(), Linear(rng, 512, 784), Reshape((1, -1))]
    return Stack(encoder), Stack(decoder), 16


def plain_convolutional(shape, channels):
    pairs, side = list(itertools.pairwise((shape[2], *channels))), shape[0] >> len(channels)
    features = side * side * channels[-1]
    down = [layer for a, b in pairs for layer in (Downsample(rng, a, b, 2), Activation())]
    up = [layer for a, b in pairs[::-1] for layer in (Activation(), Upsample(rng, b, a, 2))]
    encoder = [*down, Reshape((-1,)), Linear(rng, features, 64)]
    decoder = [Linear(rng, 32, features), Reshape((side, side, -1)), *up, CropToPlanes(*shape[:2])]
    return Stack(encoder), Stack(decoder), 32


def recipe_for(shape, network):
    settings = Settings(network=network, batch_size=BATCH, learning_rate=1e-4, minutes=0.5)
    return choose_recipe(settings, Facts(shape, 60_000, binary=True))


def chosen(shape, network):
    architecture = recipe_for(shape, network).architecture
    return architecture.encoder(rng, shape, 64), architecture.decoder(rng, 32, shape), 32


def estimand_steps(vae, network, pixels, by_hand=False):
    learner = vae_learner(vae, recipe := recipe_for(vae.shape, network), pixels[0], 60_000)
    if by_hand:
        room = micro_batch_for(network, vae.shape, BATCH)
        descent = Descent(recipe.learning_rate, recipe.weight_decay, room, recipe.lanes)
        learner = replace(learner, step=partial(descent.step, loss_by_hand))
    run, key = compile_steps(learner.step), noise_key(0)
    state, plan = jax.device_put(learner.state), np.full(len(pixels), 0.5, np.float32)

    def steps():
        nonlocal state
        state, _ = jax.block_until_ready(run(state, pixels, key, 0, plan, len(pixels)))

    return steps


def loss_by_hand(vae, memory, key, pixels, progress):
    """The same loss without the gradient engine."""
    data_key, key = jax.random.split(key)
    images = vae.likelihood.observe(data_key, pixels)
    q = vae.posterior(images)
    codes = q.loc + q.scale * jax.random.normal(key, q.loc.shape)
    terms = vae.terms(images, jax.lax.stop_gradient(q), codes[None])
    return jnp.mean(terms.distortion + terms.rate), (memory, {})


def torch_steps(vae, pixels, tuned):
    """Its images are binarised beforehand, and it neither clips nor checks its gradients."""
    layout = torch.channels_last if tuned else torch.contiguous_format
    encoder, decoder = (mirror(net).to(memory_format=layout) for net in (vae.encoder, vae.decoder))
    batches = [
        torch.tensor(batch > 127).float().permute(0, 3, 1, 2).contiguous(memory_format=layout)
        for batch in pixels
    ]
    with torch.no_grad():
        theirs = decoder(encoder(batches[0][:2]).chunk(2, 1)[0]).numpy()
    ours = vae.decoder(vae.posterior(np.float32(pixels[0, :2] > 127)).mean)
    np.testing.assert_allclose(ours, theirs, atol=1e-3)
    adam = torch.optim.Adam(
        [*encoder.parameters(), *decoder.parameters()], 1e-4, fused=tuned or None
    )

    def steps():
        for batch in batches:
            mean, log_scale = encoder(batch).chunk(2, 1)
            logits = decoder(mean + log_scale.exp() * torch.randn_like(mean))
            rate = ((mean**2 + (2 * log_scale).exp() - 1) / 2 - log_scale).sum()
            distortion = torch.nn.functional.binary_cross_entropy_with_logits(
                logits, batch.flatten(2), reduction="sum"
            )
            adam.zero_grad()
            ((distortion + rate) / BATCH).backward()
            adam.step()

    return steps


def milliseconds(contenders, steps):
    """Medians over rounds in which they take turns. The first round compiles, and is dropped."""
    times = np.zeros((ROUNDS + 1, len(contenders)))
    for turn, (at, contender) in itertools.product(range(ROUNDS + 1), enumerate(contenders)):
        time.sleep(0.2)  # Lets the last library's threads stop spinning.
        started = time.perf_counter()
        contender()
        times[turn, at] = 1000 * (time.perf_counter() - started) / steps
    return np.median(times[1:], axis=0)


if __name__ == "__main__":
    describe_machine("torch")
    header("Network", "PyTorch", "PyTorch, tuned", "estimand", "No engine", "Ratio", "To tuned")
    small, large = (28, 28, 1), (64, 64, 3)
    for name, shape, network, (encoder, decoder, latents), steps in (
        ("Dense 784-512-16", small, "dense", plain_dense(), 64),
        ("Our dense, 28x28", small, "dense", chosen(small, "dense"), 64),
        ("Convolutions 32-64, 28x28", small, "conv", plain_convolutional(small, (32, 64)), 10),
        ("Our convolutional, 28x28", small, "conv", chosen(small, "conv"), 16),
        (
            "Convolutions 32-64-128-256, 64x64x3",
            large,
            "conv",
            plain_convolutional(large, (32, 64, 128, 256)),
            2,
        ),
        ("Our convolutional, 64x64x3", large, "conv", chosen(large, "conv"), 5),
    ):
        half = np.full((shape[2], 1), 0.5, np.float32)
        vae = LatentModel(encoder, decoder, StandardNormal(latents), Bernoulli(half, half), shape)
        vae = jax.tree.map(np.array, vae)
        pixels = rng.integers(0, 256, (steps, BATCH, *shape), np.uint8)
        contenders = [torch_steps(vae, pixels, tuned) for tuned in (False, True)]
        contenders += [estimand_steps(vae, network, pixels, by_hand) for by_hand in (False, True)]
        plain, tuned, ours, _ = times = milliseconds(contenders, steps)
        row(name, *(f"{t:.1f}" for t in times), f"{plain / ours:.2f}", f"{tuned / ours:.2f}")
