"""The part that every estimator plays in a program."""

import abc
import math
from collections.abc import Callable
from dataclasses import fields
from numbers import Number
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from numpyro.distributions import Distribution

from estimand.errors import GradientError


def gradient_only(x: Array) -> Array:
    """Zero in value, with the derivatives of `x`."""
    return x - jax.lax.stop_gradient(x)


class Draw(NamedTuple):
    """A value for the program, and what the surrogate needs to get a gradient past it.

    Attributes:
        log_weight: The costs that the draw reaches are multiplied by exp of this scalar.
        correction: A scalar to add, of which the value and every derivative have mean zero.
        alternatives: Other values, along a new first axis. The program is replayed with each.
        coefficients: For each alternative, a factor on the costs that it reaches in its replay.
            The products count in the gradient, and not in the value.
    """

    value: Array
    log_weight: Array | None = None
    correction: Array | None = None
    alternatives: Array | None = None
    coefficients: Array | None = None


class Lesson(NamedTuple):
    """What one call teaches a site. Each array has a row for each draw made there.

    Attributes:
        costs: The sum of the costs that the draw reached.
        weights: How much the row counts: 0 in a branch that was not taken.
        steps: Which step of the enclosing scans it was made in.
        features: What `Estimator.features` gave.
        squared_gradient: From the site's state to the squared norm of this call's gradient.
    """

    costs: Array
    weights: Array
    steps: Array
    features: Any
    squared_gradient: Callable[[Any], Array]


class Method(eqx.Module):
    """A value that prints as the call that makes it, less the settings left at their defaults."""

    def __repr__(self) -> str:
        values = {field.name: getattr(self, field.name) for field in fields(self) if field.repr}
        defaults = {field.name: field.default for field in fields(self)}
        given = [
            f"{name}={value if isinstance(value, Method | Number) else '...'}"
            for name, value in values.items()
            if value is not None and not (isinstance(value, Number) and value == defaults[name])
        ]
        return f"{type(self).__name__}({', '.join(given)})"


class Estimator(Method):
    """A way to draw from a distribution so that a gradient gets past the draw.

    Attributes:
        unbiased: Whether the mean of the gradient is the gradient of the mean.
        order: The highest derivative for which it is valid. A higher one is refused.
        pathwise: Whether the gradient flows through the value itself.
        together: Whether independent draws may take their alternatives in a single replay.
        needs: What `accepts` asks of a distribution, for the error message.
    """

    unbiased: ClassVar[bool] = True
    order: ClassVar[float] = 1
    pathwise: ClassVar[bool] = False
    together: ClassVar[bool] = False
    needs: ClassVar[str] = "another distribution"

    def accepts(self, distribution: Distribution) -> bool:
        return True

    @abc.abstractmethod
    def draw(self, key: Array, distribution: Distribution) -> Draw: ...

    def start(self, distribution: Distribution, steps: int) -> Any:
        """The first state of a site that its scans visit `steps` times, or None if it has none."""
        return None

    def recall(self, state: Any, step: ArrayLike) -> "Estimator":
        """The estimator to draw with, given that state."""
        return self

    def features(self) -> Any:
        """Arrays that `learn` will need of each draw. By then the estimator's own are gone."""
        return None

    def learn(self, state: Any, lesson: Lesson) -> Any:
        """The state for the next call. This call's gradient never sees it, which would bias it."""
        return state


def check_between(owner: object, name: str, low: float = 0, high: float = math.inf) -> None:
    """Refuse a setting that is not one number between the limits. A traced one passes."""
    value = getattr(owner, name)
    scalar = isinstance(value, int | float) or getattr(value, "shape", None) == ()
    if not scalar or not (isinstance(value, jax.core.Tracer) or low < value < high):
        limits = f"above {low}" if high == math.inf else f"between {low} and {high}"
        raise GradientError(
            f"{type(owner).__name__} needs a {name} that is one number {limits}; got {value!r}."
        )


def scalar(value: ArrayLike, what: str) -> Array:
    value = jnp.asarray(value)
    if value.size != 1:
        raise GradientError(
            f"{what} must be one number; got shape {value.shape}. To give each element its own, "
            "draw the elements in g.map."
        )
    return value.reshape(())
