"""The adversarial autoencoder (Makhzani et al., 2016): a critic shapes the codes to the prior."""

from dataclasses import dataclass
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from estimand.models.games import GAMES
from estimand.models.latent import LatentModel
from estimand.models.regularisers import discrepancy
from estimand.models.structured_priors import WithCategory
from estimand.networks.adversarial import Pyramid
from estimand.networks.architectures import to_planes
from estimand.networks.augmenting import warped
from estimand.networks.layers import Stack

Figures = dict[str, Array]
GAME, CRITIC = GAMES["non-saturating"], Pyramid((), (), 128, 2)
CRITIC_WEIGHTS = np.array([0.1, 0.01], np.float32)  # Of the two critics, against reconstruction.


class Batch(NamedTuple):
    pixels: Array
    labels: Array  # -1 where unknown.
    known: tuple[Array, Array] | None = None  # As many labelled images, and their classes.


class Critics(eqx.Module):
    """One judges the continuous part of a code, given any label; one the categorical part."""

    style: Stack
    category: Stack | None
    latents: int = eqx.field(static=True)
    classes: int = eqx.field(static=True)

    def __init__(
        self, rng: np.random.Generator, latents: int, categories: int, classes: int
    ) -> None:
        self.style = CRITIC.critic(rng, (1, 1, latents + categories + classes), 1, norm=False)
        self.category = CRITIC.critic(rng, (1, 1, categories), 1, False) if categories else None
        self.latents, self.classes = latents, classes

    def __call__(self, codes: Array, labels: Array) -> Array:
        """A column of scores for each critic."""
        style, category = jnp.split(codes, [self.latents], axis=1)
        # Shown the category, the first critic keeps it out of the style, so the decoder needs it.
        pairs = [(self.style, jnp.hstack([style, self.groups(codes, labels)]))]
        pairs += [(self.category, category)] if self.category else []
        return jnp.hstack([critic(x[:, None, None]) for critic, x in pairs])

    def groups(self, codes: Array, labels: Array) -> Array:
        """One-hot: each code's likeliest category, or its label, or nothing."""
        if (category := codes[:, self.latents :]).shape[1]:
            return jax.nn.one_hot(category.argmax(axis=1), category.shape[1])
        return jax.nn.one_hot(labels, self.classes)


@dataclass(frozen=True)
class Shaping:
    """A code is `latents` numbers, and then the probabilities of any categories.

    Beyond the paper, the category must survive a small warp of the image, and tell images apart
    (Hu et al., 2017).
    """

    latents: int
    variance: float  # Of the training pixels, so that the losses weigh alike for any images.

    def critic_loss(self, model: LatentModel, critics: Critics, key: Array, batch: Batch) -> Array:
        codes = model.posterior(batch.pixels / np.float32(255)).mean
        real, fake = (
            critics(x, batch.labels) for x in (model.prior.given(key, batch.labels), codes)
        )
        return GAME.critic(real, fake).sum(axis=1).mean()

    def loss(
        self, model: LatentModel, critics: Critics | None, key: Array, batch: Batch
    ) -> tuple[Array, Figures]:
        """With no `critics` it is for validation, where a discrepancy stands in for them."""
        keys, images = jax.random.split(key, 3), batch.pixels / np.float32(255)
        outputs = model.encoder(images)
        codes, drawn = model.family(outputs).mean, model.prior.given(keys[0], batch.labels)
        loss = jnp.mean((model.decoder(codes) - to_planes(images)) ** 2) / self.variance
        misfit = discrepancy(codes[:, : self.latents], drawn[:, : self.latents])
        figures = {"unexplained": loss, "prior_discrepancy": misfit}
        if critics is None:
            loss += misfit
        else:
            scores = critics(codes, batch.labels)
            loss += GAME.generator(scores, scores).mean(axis=0) @ CRITIC_WEIGHTS[: scores.shape[1]]
            # A critic only nudges, so the mean style of each class or category is pulled as well.
            members = critics.groups(codes, batch.labels)
            members = members if members.shape[1] else jnp.ones((len(codes), 1))
            gaps = members.T @ (codes - drawn)[:, : self.latents] / members.sum(0).clip(1)[:, None]
            loss += 0.1 * members.mean(axis=0) @ jnp.sum(gaps**2, axis=1)
        if isinstance(model.prior, WithCategory):
            log_p = jax.nn.log_softmax(outputs[:, self.latents :])
            again = self._warped_log_p(model, images, keys[1])
            loss += _category_loss(log_p, again, model.prior.log_shares)
        if batch.known is not None:
            log_p = self._warped_log_p(model, batch.known[0] / np.float32(255), keys[2])
            loss -= jnp.take_along_axis(log_p, batch.known[1][:, None], axis=1).mean()
        return loss, figures

    def _warped_log_p(self, model: LatentModel, images: Array, key: Array) -> Array:
        return jax.nn.log_softmax(model.encoder(warped(key, images))[:, self.latents :])


def _category_loss(log_p: Array, warped_log_p: Array, log_shares: Array) -> Array:
    """Lower if a warp leaves the category alone, if each is clear, and if all get their share."""
    p, settled = jnp.exp(log_p), jax.lax.stop_gradient(log_p)
    change = jnp.sum(jnp.exp(settled) * (settled - warped_log_p), axis=1).mean()
    doubt, used = -jnp.sum(p * log_p, axis=1).mean(), p.mean(axis=0)
    return change + 0.2 * doubt + 0.8 * used @ (jnp.log(used + 1e-8) - log_shares)
