"""A continuous relaxation, used as a control variate so that it brings no bias."""

import dataclasses
import math
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.lax import stop_gradient
from jax.typing import ArrayLike
from numpyro.distributions import Distribution

from estimand.distributions import unwrapped
from estimand.errors import GradientError
from estimand.gradients.estimators.base import (
    Draw,
    Estimator,
    Lesson,
    check_between,
    gradient_only,
)
from estimand.gradients.estimators.choices import ANY_CHOICE, INDEXED, Choices


class Tuning(NamedTuple):
    weights: dict[str, Array]
    moments: Any


class Relax(Estimator):
    """RELAX (Grathwohl et al., 2018), or with `width=0`, REBAR (Tucker et al., 2017).

    The control variate is `scale` times the costs at a relaxed draw, plus a network with `width`
    hidden units. Each call with a state takes one Adam step on the scale, the temperature and the
    network, to lower the gradient's variance. Without a state it is REBAR at these settings.

    Unbiased to first order. The relaxed costs are left out unless they are continuous in the draw.
    """

    temperature: float = eqx.field(default=0.5, static=True)
    scale: float = eqx.field(default=1.0, static=True)
    width: int = eqx.field(default=32, static=True)
    learning_rate: float = eqx.field(default=3e-3, static=True)
    weights: dict[str, Array] | None = eqx.field(default=None, repr=False)
    needs = "a Bernoulli or categorical distribution"

    def __check_init__(self) -> None:
        check_between(self, "temperature")
        check_between(self, "scale", -math.inf)
        check_between(self, "learning_rate")
        if not isinstance(self.width, int) or self.width < 0:
            raise GradientError(f"Relax needs a whole width of 0 or more; got {self.width!r}.")

    def accepts(self, distribution: Distribution) -> bool:
        return isinstance(unwrapped(distribution), ANY_CHOICE)

    def draw(self, key: Array, distribution: Distribution) -> Draw:
        choices, weights = Choices.of(distribution), self.weights or self._settings()
        scores = stop_gradient(choices.perturbed(key))
        value = choices.harden(scores)
        # The method compares the scores with a redraw of them given the value. From the same
        # noise the two are equal, and differ only in how they move with the logits.
        if choices.binary:
            chosen = stop_gradient(jnp.where(value > 0, choices.probs, 1 - choices.probs))
            difference = 1 + jnp.expm1(-jnp.abs(scores)) * chosen
        else:
            difference = jnp.exp(scores - scores.max(axis=-1, keepdims=True))
        scores += difference * gradient_only(choices.logits)
        relaxed = choices.soften(scores, jnp.exp(weights["log_temperature"]))

        log_weight = gradient_only(choices.log_prob(value))
        factor, correction = 1 - log_weight, None
        if "hidden" in weights:
            hidden = jnp.tanh(relaxed.ravel() @ weights["hidden"] + weights["hidden_bias"])
            correction = gradient_only(factor * (hidden @ weights["output"] + weights["bias"]))
        if isinstance(unwrapped(distribution), INDEXED):  # An index has no relaxation to replay.
            return Draw(value.argmax(axis=-1), log_weight, correction)
        return Draw(value, log_weight, correction, relaxed[None], (weights["scale"] * factor)[None])

    def start(self, distribution: Distribution, steps: int) -> Tuning:
        weights = self._settings()
        if self.width:
            size = Choices.of(distribution).logits.size
            hidden = np.random.default_rng(0).normal(0, size**-0.5, (size, self.width))
            zeros = jnp.zeros(self.width)
            weights |= {"hidden": jnp.asarray(hidden, zeros.dtype), "hidden_bias": zeros}
            weights |= {"output": zeros, "bias": jnp.zeros(())}
        return Tuning(weights, optax.adam(self.learning_rate).init(weights))

    def recall(self, state: Tuning, step: ArrayLike) -> "Relax":
        return dataclasses.replace(self, weights=state.weights)

    def learn(self, state: Tuning, lesson: Lesson) -> Tuning:
        # The gradient's mean does not depend on the weights, so its square stands for its variance.
        gradient = jax.grad(lambda w: lesson.squared_gradient(state._replace(weights=w)))
        adam = optax.adam(self.learning_rate)
        updates, moments = adam.update(gradient(state.weights), state.moments)
        return Tuning(optax.apply_updates(state.weights, updates), moments)

    def _settings(self) -> dict[str, Array]:
        settings = {"log_temperature": math.log(self.temperature), "scale": self.scale}
        return {name: jnp.zeros(()) + value for name, value in settings.items()}
