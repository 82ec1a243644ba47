"""What a VAE minimises, as a program on the gradient engine, and what a GAN's encoder does."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from numpyro.distributions import Distribution, Normal

from estimand.gradients import Graph, expectation
from estimand.gradients.bounds import doubly_reparameterised_bound
from estimand.gradients.estimators import Estimator, Pathwise
from estimand.models.latent import LatentModel, Terms
from estimand.models.regularisers import Encoded, Regulariser
from estimand.networks.architectures import from_planes, to_planes

Figures = dict[str, Array]


@dataclass(frozen=True)
class Bound:
    """The negative ELBO or, with several samples, the importance-weighted bound (IWAE).

    `beta` weighs the rate against the distortion. Over the first `warm_up` share of training, the
    weight goes to it from `first_weight` times as much. A low start keeps the code from being given
    up too early. A high one brings the latents into use one at a time.

    Discrete codes need `estimator`, which gives the one for an image's code. Continuous ones may
    have `regularisers`.
    """

    samples: int = 1
    beta: float = 1.0
    warm_up: float = 0.1
    estimator: Callable[[Array], Estimator] | None = None
    regularisers: tuple[Regulariser, ...] = ()
    first_weight: float = 0.1

    def start(self, vae: LatentModel) -> Any:
        """The estimator's first state, which is None unless it learns."""
        if self.estimator is None:
            return None
        return expectation(self.program).init(vae, jnp.zeros((1, *vae.shape)), 0.0) or None

    def __call__(
        self, vae: LatentModel, state: Any, key: Array, batch: Any, progress: ArrayLike = 1.0
    ) -> tuple[Array, tuple[Any, Figures]]:
        """The loss in nats an image, the next state, and figures.

        `batch` is uint8 pixels, or those and their labels.
        """
        pixels, labels = batch if isinstance(batch, tuple) else (batch, None)
        data_key, key = jax.random.split(key)
        images, loss = (
            vae.likelihood.observe(data_key, pixels),
            expectation(self.program, has_aux=True),
        )
        if state is None:
            total, terms = loss(vae, key, images, progress, labels, jax.random.fold_in(data_key, 1))
        else:
            total, (state, terms) = loss.with_state(vae, key, state, images, progress)
        rate = terms.rate.mean()
        figures = {"negative_elbo": terms.distortion.mean() + rate, "rate": rate}
        return total / len(pixels), (state, figures)

    def program(
        self,
        g: Graph,
        vae: LatentModel,
        images: Array,
        progress: ArrayLike,
        labels: Any = None,
        key: Any = None,
    ) -> Terms:
        left = jnp.maximum(0, 1 - progress / self.warm_up)
        weight = self.beta * (1 + (self.first_weight - 1) * left)
        if self.estimator:
            return self._discrete(g, vae, images, weight)
        posterior = vae.posterior(images)
        codes, terms = self._pathwise(g, vae, images, posterior, weight)
        batch = Encoded(posterior, codes, labels)
        for at, regulariser in enumerate(self.regularisers):
            g.cost(f"regulariser {at}", len(images) * regulariser(vae, batch, key))
        return terms

    def _pathwise(
        self, g: Graph, vae: LatentModel, images: Array, posterior: Distribution, weight: Array
    ) -> tuple[Array, Terms]:
        hidden = None
        if vae.prior.hidden:
            shape = (self.samples, len(images), vae.prior.hidden)
            hidden = g.sample("layers", Normal(jnp.zeros(shape, jnp.float32)), Pathwise())

        def log_weights(codes: Array) -> tuple[Array, Terms]:
            # The gradient through q's own parameters has mean zero, and would only add noise.
            terms = vae.terms(images, jax.lax.stop_gradient(posterior), codes, hidden)
            return -terms.distortion - terms.earlier - weight * terms.rate, terms

        codes = g.map(
            "draws", lambda g, _: g.sample("code", posterior, Pathwise()), jnp.arange(self.samples)
        )
        bounds, terms = doubly_reparameterised_bound(log_weights, codes, weight)
        g.cost("negative bound", -bounds)
        return codes, terms

    def _discrete(self, g: Graph, vae: LatentModel, images: Array, weight: Array) -> Terms:
        def one_image(g: Graph, inputs: tuple[Array, Array]) -> Terms:
            image, outputs = inputs
            # As above, but that gradient's mean is zero only in a bound of one sample.
            scorer = vae.family(outputs if self.samples > 1 else jax.lax.stop_gradient(outputs))

            def log_weight(g: Graph) -> tuple[Array, Terms]:
                assert self.estimator is not None
                code = g.sample("code", vae.family(outputs), self.estimator(image))
                terms = vae.terms(image, scorer, code[None])
                return -(terms.distortion + weight * terms.rate).sum(), terms

            return g.bound("negative bound", log_weight, self.samples, has_aux=True)[1]

        # Each image is a batch of one, so that its code is credited with its own cost alone.
        return g.map("images", one_image, (images[:, None], vae.encoder(images)[:, None]))


@dataclass(frozen=True)
class Inversion:
    """For the encoder of a fixed decoder. It is called as a `Bound` is.

    A real image's mean code should decode to it. A sample's own code should be likely, which gives
    the posterior its spread (the sleep phase of Hinton et al., 1995).
    """

    dreaming: float = 0.3

    def start(self, model: LatentModel) -> None:
        return None

    def __call__(
        self, model: LatentModel, state: None, key: Array, pixels: Array, progress: ArrayLike = 1.0
    ) -> tuple[Array, tuple[None, Figures]]:
        data_key, key = jax.random.split(key)
        images, drawn = (
            model.likelihood.observe(data_key, pixels),
            model.prior.sample(key, len(pixels)),
        )
        outputs = model.decoder(model.posterior(images).mean)
        distortion = -model.likelihood.log_prob(outputs, to_planes(images)).mean()
        dreams = from_planes(model.likelihood.mean(model.decoder(drawn)), model.shape)
        log_q = model.posterior(jax.lax.stop_gradient(dreams)).log_prob(drawn).sum(axis=1)
        return distortion - self.dreaming * log_q.mean(), (None, {"distortion": distortion})
