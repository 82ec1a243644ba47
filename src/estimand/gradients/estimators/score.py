"""The score function: weigh the costs by the probability of the draw (Williams, 1992).

Each is unbiased to every order, for discrete draws and discontinuous costs too.
"""

import math
from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient
from jax.typing import ArrayLike
from numpyro.distributions import Distribution

from estimand.errors import GradientError
from estimand.gradients.estimators.base import Draw, Estimator, Lesson, gradient_only
from estimand.gradients.estimators.baselines import Baseline, Fixed
from estimand.gradients.estimators.densities import differentiable_log_prob, draw_and_score


def _scored(key: Array, distribution: Distribution) -> Draw:
    value, log_prob = draw_and_score(key, distribution)
    return Draw(value, gradient_only(log_prob.sum()))


class Score(Estimator):
    """One draw, with a baseline taken from its costs to lower the variance.

    The baseline is a number that does not depend on the draw, a `MovingAverage`, a
    `LearntBaseline` or a `ControlVariate`.
    """

    baseline: Baseline | None
    order = math.inf

    def __init__(self, baseline: Baseline | ArrayLike | None = None) -> None:
        ready = baseline is None or isinstance(baseline, Baseline)
        self.baseline = baseline if ready else Fixed(baseline)  # type: ignore[arg-type, assignment]

    def draw(self, key: Array, distribution: Distribution) -> Draw:
        return self._baselined(_scored(key, distribution), distribution)

    def score(self, distribution: Distribution, value: Array) -> Draw:
        """The same for a value that was drawn elsewhere."""
        log_prob = differentiable_log_prob(distribution, value := stop_gradient(value))
        return self._baselined(Draw(value, gradient_only(log_prob.sum())), distribution)

    def _baselined(self, draw: Draw, distribution: Distribution) -> Draw:
        if self.baseline is None:
            return draw
        assert draw.log_weight is not None
        weight = jnp.exp(draw.log_weight)
        return draw._replace(correction=self.baseline.correction(distribution, draw.value, weight))

    def start(self, distribution: Distribution, steps: int) -> Any:
        return self.baseline and self.baseline.start(steps)

    def recall(self, state: Any, step: ArrayLike) -> "Score":
        assert self.baseline is not None
        return Score(self.baseline.recall(state, step))

    def features(self) -> Any:
        return getattr(self.baseline, "features", None)

    def learn(self, state: Any, lesson: Lesson) -> Any:
        assert self.baseline is not None
        return self.baseline.learn(state, lesson)


class LeaveOneOut(Estimator):
    """Several runs of the program, each baselined by the others' costs (Kool et al., 2019)."""

    num_samples: int = eqx.field(default=4, static=True)
    order = math.inf

    def __check_init__(self) -> None:
        if not isinstance(self.num_samples, int) or self.num_samples < 2:
            raise GradientError(
                f"LeaveOneOut needs a whole num_samples of at least 2, so that each draw has "
                f"another to be compared with; got {self.num_samples!r}."
            )

    def draw(self, key: Array, distribution: Distribution) -> Draw:
        return _scored(key, distribution)


class Vimco(Estimator):
    """For draws in `g.bound`: each sample is baselined by the bound that the others would give.

    It takes no further runs of the program (Mnih and Rezende, 2016).
    """

    order = math.inf

    def draw(self, key: Array, distribution: Distribution) -> Draw:
        return _scored(key, distribution)
