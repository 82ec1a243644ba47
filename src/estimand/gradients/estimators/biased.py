"""Estimators that pass a gradient through a discrete draw as if it were continuous."""

import equinox as eqx
from jax import Array
from jax.lax import stop_gradient
from jax.typing import ArrayLike
from numpyro.distributions import Distribution

from estimand.distributions import OneHotCategorical, unwrapped
from estimand.gradients.estimators.base import Draw, Estimator, check_between, gradient_only
from estimand.gradients.estimators.choices import BERNOULLI, Choices


class Biased(Estimator):
    unbiased = False
    pathwise = True
    needs = "a Bernoulli or an es.distributions.OneHotCategorical"

    def accepts(self, distribution: Distribution) -> bool:
        return isinstance(unwrapped(distribution), BERNOULLI | OneHotCategorical)


class GumbelSoftmax(Biased):
    """A relaxed draw, between the outcomes (Jang et al., 2017; Maddison et al., 2017).

    Biased, in the value too. With `hard`, the value is a true draw with the relaxed one's gradient.
    """

    temperature: ArrayLike = 0.5
    hard: bool = eqx.field(default=False, static=True)

    def __check_init__(self) -> None:
        check_between(self, "temperature")

    def draw(self, key: Array, distribution: Distribution) -> Draw:
        choices = Choices.of(distribution)
        scores = choices.perturbed(key)
        relaxed = choices.soften(scores, self.temperature)
        return Draw(choices.harden(scores) + gradient_only(relaxed) if self.hard else relaxed)


class StraightThrough(Biased):
    """A true draw with the gradient of its probabilities (Bengio et al., 2013).

    Biased, unless the costs are linear in the draw.
    """

    def draw(self, key: Array, distribution: Distribution) -> Draw:
        choices = Choices.of(distribution)
        return Draw(choices.harden(choices.perturbed(key)) + gradient_only(choices.probs))


class ReinMax(Biased):
    """Straight-through with a trapezoid rule in place of its tangent (Liu et al., 2023).

    Biased, unless the temperature is 1 and the costs are quadratic in the draw.
    """

    temperature: ArrayLike = 1.0

    def __check_init__(self) -> None:
        check_between(self, "temperature")

    def draw(self, key: Array, distribution: Distribution) -> Draw:
        choices = Choices.of(distribution)
        value, change = choices.harden(choices.perturbed(key)), gradient_only(choices.logits)
        midway = stop_gradient((value + choices.soften(choices.logits, self.temperature)) / 2)
        at_start = choices.slope(stop_gradient(choices.probs), change)
        return Draw(value + 2 * choices.slope(midway, change) - at_start / 2)
