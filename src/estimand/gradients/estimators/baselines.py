"""What `Score` can take from the costs without changing the mean of the gradient."""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.lax import stop_gradient
from jax.typing import ArrayLike
from numpyro.distributions import Distribution

from estimand.errors import GradientError
from estimand.gradients.estimators.base import Lesson, Method, check_between, scalar


class Baseline(Method):
    """Either a `correction`, or a state from which it can `recall` a number."""

    def correction(self, distribution: Distribution, value: Array, weight: Array) -> Array:
        """`weight` is 1 in value, and has the derivatives of the draw's probability."""
        raise GradientError(
            f"{type(self).__name__} keeps a state between calls. Start with state = "
            "loss.init(theta, *args), and call loss.with_state(theta, key, state, *args)."
        )

    def start(self, steps: int) -> Any:
        return None

    def recall(self, state: Any, step: ArrayLike) -> Array:
        raise NotImplementedError

    def learn(self, state: Any, lesson: Lesson) -> Any:
        raise NotImplementedError


class Fixed(Baseline):
    """A number that the program supplies, such as a critic's. No gradient reaches it."""

    level: ArrayLike

    def __check_init__(self) -> None:
        if not eqx.is_array_like(self.level):
            raise GradientError(
                f"A baseline is a number, MovingAverage(), LearntBaseline(network, features) or "
                f"ControlVariate(function); got {self.level!r}."
            )

    def __repr__(self) -> str:
        return str(self.level)

    def correction(self, distribution: Distribution, value: Array, weight: Array) -> Array:
        return (1 - weight) * stop_gradient(scalar(self.level, "A baseline"))


class ControlVariate(Baseline):
    """A cheap stand-in for the costs, `function(draw)`, whose exact `mean` makes up for it.

    The mean must be computed from the parameters, so that it has a gradient. Without one, the
    function is replaced by its tangent at the distribution's mean (MuProp; Gu et al., 2016).
    """

    function: Callable[[Array], ArrayLike]
    mean: ArrayLike | None = None

    def correction(self, distribution: Distribution, value: Array, weight: Array) -> Array:
        def function(draw: Array) -> Array:
            return jnp.sum(jnp.asarray(self.function(draw)))

        if self.mean is not None:
            return jnp.sum(jnp.asarray(self.mean)) - weight * function(value)
        mean = jnp.asarray(distribution.mean, float)
        centre = stop_gradient(mean)
        level, slope = stop_gradient(jax.value_and_grad(function)(centre))
        return (1 - weight) * level + jnp.vdot(slope, mean - centre - weight * (value - centre))


class Average(NamedTuple):
    """Fading sums, for each step. Their ratio is right from the first call on."""

    total: Array
    weight: Array

    @classmethod
    def empty(cls, steps: int) -> "Average":
        return cls(jnp.zeros(steps), jnp.zeros(steps))

    @property
    def mean(self) -> Array:
        return self.total / jnp.where(self.weight > 0, self.weight, 1)

    def joined_by(self, values: Array, lesson: Lesson, decay: float) -> "Average":
        return Average(
            (decay * self.total).at[lesson.steps].add(lesson.weights * values),
            (decay * self.weight).at[lesson.steps].add(lesson.weights),
        )


class MovingAverage(Baseline):
    """The mean cost in earlier calls. In a scan, each step has its own."""

    decay: float = eqx.field(default=0.9, static=True)

    def __check_init__(self) -> None:
        check_between(self, "decay", 0, 1)

    def start(self, steps: int) -> Average:
        return Average.empty(steps)

    def recall(self, state: Average, step: ArrayLike) -> Array:
        return jnp.asarray(state.mean)[step]

    def learn(self, state: Average, lesson: Lesson) -> Average:
        return state.joined_by(lesson.costs, lesson, self.decay)


class Regression(NamedTuple):
    level: Average
    variance: Average
    weights: Any
    moments: Any


class LearntBaseline(Baseline):
    """A moving average, plus what `network(features)` learns of the rest (Mnih and Gregor, 2014).

    `network` is an Equinox module with one output, and gives the first weights. The state holds
    them from then on, and each call takes one Adam step on them. It predicts in units of the costs'
    own spread, so their scale needs no tuning.
    """

    network: Callable[[Any], ArrayLike]
    features: Any
    learning_rate: float = eqx.field(default=3e-3, static=True)
    decay: float = eqx.field(default=0.98, static=True)

    def __check_init__(self) -> None:
        check_between(self, "learning_rate")
        check_between(self, "decay", 0, 1)

    def start(self, steps: int) -> Regression:
        weights = eqx.filter(self.network, eqx.is_array)
        moments = optax.adam(self.learning_rate).init(eqx.filter(weights, eqx.is_inexact_array))
        return Regression(Average.empty(steps), Average.empty(steps), weights, moments)

    def recall(self, state: Regression, step: ArrayLike) -> Array:
        level, variance = (jnp.asarray(part.mean)[step] for part in (state.level, state.variance))
        return level + jnp.sqrt(variance) * self._predict(state.weights, self.features)

    def learn(self, state: Regression, lesson: Lesson) -> Regression:
        level = state.level.joined_by(lesson.costs, lesson, self.decay)
        residuals = lesson.costs - level.mean[lesson.steps]
        variance = state.variance.joined_by(residuals**2, lesson, self.decay)
        targets = residuals / jnp.sqrt(variance.mean[lesson.steps] + 1e-20)

        def error(weights: Any) -> Array:
            predictions = jax.vmap(self._predict, (None, 0))(weights, lesson.features)
            return jnp.mean(lesson.weights * (predictions - targets) ** 2)

        gradient = eqx.filter_grad(error)(state.weights)
        updates, moments = optax.adam(self.learning_rate).update(gradient, state.moments)
        return Regression(level, variance, eqx.apply_updates(state.weights, updates), moments)

    def _predict(self, weights: Any, features: Any) -> Array:
        return scalar(eqx.combine(weights, self.network)(features), "A learnt baseline's output")
