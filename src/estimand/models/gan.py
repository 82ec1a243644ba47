"""A generator against a critic (Goodfellow et al., 2014). A variant is a choice of these fields."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from estimand.distributions import Bernoulli
from estimand.gradients import Graph, expectation, smooth
from estimand.gradients.estimators import Estimator
from estimand.models.games import Game, Penalty
from estimand.models.latent import LatentModel
from estimand.networks.architectures import from_planes, to_planes
from estimand.networks.augmenting import shifted_and_cut
from estimand.networks.spectral import first_directions, spectrally_normalised

Figures = dict[str, Array]
Batch = tuple[Array, Array]  # uint8 pixels, and their classes, of which -1 is unknown.
SATURATED, RESTRAINT = 7.0, 1e-3
GUIDANCE = 0.3  # More would have the generator draw only the plainest of each class.
BALANCE, BALANCE_RATE = 0.75, 1e-2  # The share of the real error that BEGAN steers the other to.


class Critic(eqx.Module):
    """A score for any image, plus one for its class (the projection of Miyato and Koyama, 2018)."""

    network: Callable[[Array], Array]

    def __call__(self, images: Array, labels: Array) -> Array:
        scores = self.network(2 * images - 1)
        return scores[:, 0] + (scores[:, 1:] * jax.nn.one_hot(labels, scores.shape[1] - 1)).sum(1)

    def confusion(self, images: Array, labels: Array) -> Array:
        """The class scores' cross-entropy, which both players lower (Odena et al., 2017)."""
        scores = self.network(2 * images - 1)[:, 1:]  # The compiler shares this pass.
        if not scores.shape[1]:
            return jnp.zeros(len(images))
        return -(jax.nn.log_softmax(scores) * jax.nn.one_hot(labels, scores.shape[1])).sum(axis=1)


class Reconstructor(eqx.Module):
    """BEGAN's critic (Berthelot et al., 2017): an image scores by how well it is reconstructed."""

    network: Callable[[Array], Array]

    def __call__(self, images: Array, labels: Array) -> Array:
        centred = 2 * images - 1
        return -jnp.abs(self.network(centred) - to_planes(centred)).mean(axis=(1, 2))


class Memory(NamedTuple):
    """What the critic's loss keeps between steps."""

    directions: list[Any] | None  # Of spectral normalisation.
    balance: Any  # BEGAN's weight on the generated images, or None.


@dataclass(frozen=True)
class Contest:
    """The model's decoder gives logits. With an `estimator`, binary pixels are drawn from them."""

    game: Game
    penalty: Penalty | None = None
    penalty_weight: float = 0.0
    penalised_share: float = 1.0
    spectral: bool = False
    augment: bool = False
    estimator: Estimator | None = None

    def start(self, critic: Any) -> Memory:
        balance = np.float32(0) if isinstance(critic, Reconstructor) else None
        return Memory(first_directions(critic) if self.spectral else None, balance)

    def critic_loss(
        self, model: LatentModel, critic: Any, memory: Memory, key: Array, batch: Batch
    ) -> tuple[Array, tuple[Memory, Figures]]:
        keys, labels = jax.random.split(key, 6), batch[1]
        critic, memory = self._ready(critic, memory)
        outputs = model.decoder(model.prior.given(keys[0], labels))
        fake = (
            model.likelihood.sample(keys[1], outputs) if self.estimator else jax.nn.sigmoid(outputs)
        )
        fake = self._seen(keys[2], from_planes(fake, model.shape))
        real = self._seen(keys[3], self._real(model, keys[4], batch))
        real_scores, fake_scores = critic(real, labels), critic(fake, labels)
        figures = {"real_score": real_scores.mean(), "generated_score": fake_scores.mean()}
        if memory.balance is not None:
            lag = jax.lax.stop_gradient(fake_scores.mean() - BALANCE * real_scores.mean())
            fake_scores *= memory.balance
            memory = memory._replace(balance=jnp.clip(memory.balance + BALANCE_RATE * lag, 0, 1))
        loss = self.game.critic(real_scores, fake_scores).mean()
        if isinstance(critic, Critic):
            loss += critic.confusion(real, labels).mean()
        if self.penalty:  # On a part of the batch: as much on average, for less work.
            few = max(1, int(self.penalised_share * len(real)))
            penalty = self.penalty(
                lambda x: critic(x, labels[:few]), real[:few], fake[:few], keys[5]
            )
            loss += self.penalty_weight * penalty
        return loss, (memory, figures)

    def generator_loss(
        self, model: LatentModel, critic: Any, memory: Memory, key: Array, batch: Batch
    ) -> Array:
        keys, labels = jax.random.split(key, 5), batch[1]
        critic, _ = self._ready(critic, memory)
        outputs = model.decoder(model.prior.given(keys[0], labels))
        # Only a relativistic game reads these. For the others the compiler drops them.
        real_scores = critic(self._seen(keys[1], self._real(model, keys[2], batch)), labels)

        def costs(planes: Array, labels: Array, real_scores: Array, key: Array) -> Array:
            images = self._seen(key, from_planes(planes.astype(jnp.float32), model.shape))
            cost = self.game.generator(real_scores, critic(images, labels))
            if isinstance(critic, Critic):
                cost += GUIDANCE * critic.confusion(images, labels)
            return cost

        # Pure black and white would drive the logits to where no gradient can bring them back.
        excess = jnp.sum(jax.nn.relu(jnp.abs(outputs) - SATURATED) ** 2) * RESTRAINT / len(labels)
        if self.estimator is None:
            return costs(jax.nn.sigmoid(outputs), labels, real_scores, keys[3]).mean() + excess

        def draw(g: Graph, inputs: tuple[Array, ...]) -> None:
            pixels = g.sample("pixels", Bernoulli(logits=inputs[0]), self.estimator)
            g.cost("critic", smooth(costs)(pixels, *inputs[1:]))

        def program(g: Graph, logits: Array) -> None:
            assert self.estimator is not None
            if self.estimator.pathwise:
                return draw(g, (logits, labels, real_scores, keys[3]))
            # Each image is a batch of one, so that its pixels are credited with its own cost alone.
            singly = (part[:, None] for part in (logits, labels, real_scores))
            g.map("images", draw, (*singly, jax.random.split(keys[3], len(labels))))
            return None

        return expectation(program)(outputs, keys[4]) / len(labels) + excess

    def _ready(self, critic: Any, memory: Memory) -> tuple[Any, Memory]:
        if memory.directions is None:
            return critic, memory
        critic, directions = spectrally_normalised(critic, memory.directions)
        return critic, memory._replace(directions=directions)

    def _real(self, model: LatentModel, key: Array, batch: Batch) -> Array:
        return (
            model.likelihood.observe(key, batch[0])
            if self.estimator
            else batch[0] / np.float32(255)
        )

    def _seen(self, key: Array, images: Array) -> Array:
        return shifted_and_cut(key, images) if self.augment else images
