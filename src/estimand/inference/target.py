"""A model's log density over its unconstrained coordinates, on NumPy arrays of points."""

from functools import cached_property
from typing import Any

import jax
import numpy as np

from estimand.errors import InputError
from estimand.inference.batching import Traced
from estimand.inference.model import FREE, Model, Point

COSTLY_WORK = 500_000  # From here on, evaluations take longer than compiling does.
DIFFERENCE = 1e-6


class Target:
    """Where the density is NaN, it counts as zero."""

    def __init__(self, model: Model, params: Any) -> None:
        self.model, self.params, self.dimension = model, params, model.dimension
        self._traced = Traced(
            lambda x: model.log_density({FREE: x}, params), np.zeros(self.dimension)
        )
        self.work = self._traced.work if model.differentiable else COSTLY_WORK // 2
        self.centre = np.zeros(self.dimension) if model.start is None else model.start
        self.costly = self.work > COSTLY_WORK

    def log_density(self, points: np.ndarray) -> np.ndarray:
        if self.model.differentiable and not self.costly:  # It saves a compilation.
            return finite_or_zero(self._with_gradient(points)[0])
        return finite_or_zero(self._alone(points))

    def with_gradient(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A point without a finite gradient counts as one of zero density."""
        evaluate = self._with_gradient if self.model.differentiable else self._with_differences
        values, gradients = evaluate(points)
        usable = np.isfinite(values) & np.isfinite(gradients).all(axis=1)
        return np.where(usable, values, -np.inf), np.where(usable[:, None], gradients, 0)

    @cached_property
    def _with_gradient(self) -> Any:
        return self._traced.batched(jax.value_and_grad)

    @cached_property
    def _alone(self) -> Any:
        return self._traced.batched()

    def _with_differences(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        steps = DIFFERENCE * (1 + np.abs(points))
        moves = np.vstack([np.zeros(self.dimension), np.eye(self.dimension)])
        values = self._alone((points[:, None] + steps[:, None] * moves).reshape(-1, self.dimension))
        values = values.reshape(len(points), -1)
        return values[:, 0], (values[:, 1:] - values[:, :1]) / steps


def finite_or_zero(log_densities: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(log_densities), log_densities, -np.inf)


def nowhere_finite(model: Model, point: Point, params: Any) -> InputError:
    """The error for a density that is not finite at any start, of which `point` is one."""
    with jax.debug_nans(False):
        found = jax.jit(lambda point: model.at(point, params, jax.random.key(0)))(point)
    terms, values, _, observed = jax.device_get(found)
    order = [name for name in model.latents if name in terms] + list(terms)
    culprit = next((name for name in order if not np.isfinite(terms[name]).all()), None)
    where = ", ".join(f"{name} = {_brief(value)}" for name, value in list(values.items())[:8])
    if culprit is None:
        return InputError(
            f"The gradient of the log density is not finite at any start, such as {where}. Look "
            "for a root or a logarithm of 0, or a jnp.where with NaN on the side not taken."
        )
    term = np.asarray(terms[culprit])
    index = np.unravel_index(np.argmax(~np.isfinite(term)), term.shape)
    what = f"{culprit} is {term[index]}"
    if culprit in observed or culprit in values:
        value = np.asarray((values | observed)[culprit])
        value = value[index] if value.shape[: term.ndim] == term.shape else value
        element = str(list(map(int, index))) if index else ""
        what = f"site {culprit!r}{element} has the log density {term[index]}"
        what += f" for its value {_brief(value)}"
    return InputError(
        f"The log density is not finite at any start: {what}, where {where}. Look for data that "
        "is missing or outside the distribution's support, and for a parameter that needs a "
        "constraint, such as a scale that must be positive."
    )


def _brief(value: Any) -> str:
    return np.array2string(
        np.asarray(value).squeeze(), precision=3, threshold=4, edgeitems=2
    ).replace("\n", "")
