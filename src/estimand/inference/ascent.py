"""Stochastic gradient steps on an ELBO, with no step size to set and a rule for stopping.

Adam runs in rounds. When a round shows no gain in the ELBO and no parameter drifting one way, the
rate is cut. When a cut brings no gain either, it stops. A location steps in units of its own
standard deviation, or of how far it has just travelled, so the model's units do not matter.
"""

import math
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from estimand.estimate import Estimate
from estimand.gradients import expectation
from estimand.inference.batching import Traced
from estimand.inference.families import Family, is_network
from estimand.inference.guides import BuiltIn, Guide
from estimand.inference.model import FREE
from estimand.inference.objective import Objective
from estimand.training.compiling import seeded_key
from estimand.training.descent import zero_moments

STEPS, FIRST_RATE, CUT = 100, 0.1, 3.0
LEAST_CUTS, MOST_CUTS, MOST_ROUNDS = 3, 12, 40  # The last is for each rate.
NO_GAIN, DRIFTING = 0.01, 0.5  # In nats; and as a share of the furthest that a round could go.
NOISY, NOISY_WINDOW = 3.0, 2  # A round's standard error in nats; and rounds.
SLOW_WIDENING = 0.03
ADAM = optax.scale_by_adam(b1=0.9, b2=0.99, eps=1e-30)


class Ascent(NamedTuple):
    guide: Guide
    params: Any
    settled: bool
    steps: int
    elbo: float


class Climber:
    """Compiled once, for guides of one structure. With `learn_params`, point estimates move too."""

    def __init__(self, objective: Objective, guide: Guide, params: Any, learn_params: bool) -> None:
        self._objective, self._loss = objective, expectation(objective.program)
        self._fixed = eqx.filter(guide, eqx.is_inexact_array, inverse=True)
        # Noise that grows faster than a network learns switches its units off for good.
        self._widening = SLOW_WIDENING if is_network(objective.model) else 1.0
        self._held_params = None if learn_params else params
        weights, key, estimator = self._weights(guide, params), seeded_key(0), objective.estimator
        may_learn = estimator is not None and not estimator.pathwise
        self._state = self._loss.init(self._whole(weights), key, None) if may_learn else {}
        examples = weights, zero_moments(ADAM, weights), self._state, weights, key
        self._round = Traced(self._one_round, *examples).compiled()

    def climb(
        self,
        guide: Guide,
        params: Any,
        seed: int,
        report: Callable[[float], None],
        rate: float = FIRST_RATE,
        most_cuts: int = MOST_CUTS,
    ) -> Ascent:
        weights, state, elbos = self._weights(guide, params), self._state, Trace()
        moments, moved = zero_moments(ADAM, weights), jax.tree.map(np.zeros_like, weights)
        for cuts in range(most_cuts + 1):
            began, idle, totals = len(elbos), 0, deque[Any](maxlen=2)
            while idle < 2 and len(elbos) < began + MOST_ROUNDS:
                units = _units(weights, self._widening)
                rates = jax.tree.map(partial(_rate, rate / CUT**cuts), units, moved)
                key = seeded_key(seed, len(elbos))
                (after, moments, state, total), values = self._round(
                    weights, moments, state, rates, key
                )
                moved = jax.tree.map(lambda new, old: np.abs(np.asarray(new) - old), after, weights)
                weights = jax.device_get(after)
                elbos.append(np.asarray(values))
                totals.append(jax.device_get(total))
                drifting = _largest_ratio(moved, rates) > DRIFTING * STEPS and not (
                    cuts and elbos.noisy
                )
                idle = 0 if drifting or elbos.rising(since=began) else idle + 1
                if _largest_ratio(moved, units) > 30:  # The gradients back there had another size.
                    moments = zero_moments(ADAM, weights)
                report(min(1, cuts / (LEAST_CUTS + 1)))
            if cuts >= LEAST_CUTS and not elbos.gained(since=began):
                break
        guide, params = self._whole(
            jax.tree.map(lambda *parts: np.mean(parts, axis=0) / STEPS, *totals)
        )
        return Ascent(guide, params, idle == 2, STEPS * len(elbos), elbos.level(len(elbos)).value)

    def _one_round(self, weights: Any, moments: Any, state: Any, rates: Any, key: Array) -> Any:
        objective, (guide, params) = self._objective, self._whole(weights)
        anchored = objective.minibatches and _family(guide) and not objective.model.discrete
        anchor = objective.anchor(guide.parameters[FREE].loc, params) if anchored else None

        def estimate(weights: Any, state: Any, keys: Array) -> tuple[Array, Any]:
            return self._loss.with_state(self._whole(weights), keys[0], state, keys[1], anchor)

        def step(carry: Any, keys: Array) -> tuple[Any, Array]:
            weights, moments, state, total = carry
            (value, learnt), gradient = jax.value_and_grad(estimate, has_aux=True)(
                weights, state, keys
            )
            finite = jnp.isfinite(value + optax.tree.norm(gradient, squared=True))
            gradient = jax.tree.map(lambda part: jnp.where(finite, part, 0), gradient)
            updates, moments = ADAM.update(gradient, moments)
            weights = jax.tree.map(
                lambda old, rate, step: old - rate * step, weights, rates, updates
            )
            state, total = optax.tree.where(finite, learnt, state), optax.tree.add(total, weights)
            return (weights, moments, state, total), jnp.where(finite, -value, jnp.nan)

        carry = weights, moments, state, optax.tree.zeros_like(weights)
        return jax.lax.scan(step, carry, jax.random.split(key, (STEPS, 2)))

    def _weights(self, guide: Guide, params: Any) -> Any:
        """The part of both that moves."""
        learnt = params if self._held_params is None else {}
        return jax.device_get((eqx.filter(guide, eqx.is_inexact_array), learnt))

    def _whole(self, weights: Any) -> tuple[Guide, Any]:
        params = weights[1] if self._held_params is None else self._held_params
        return eqx.combine(weights[0], self._fixed), params


class Trace(list[np.ndarray]):
    """The ELBO at each step of each round. Noisy rounds are judged several at a time."""

    def level(self, end: int) -> Estimate:
        return _mean(np.concatenate(self[max(0, end - self._window) : end]))

    def rising(self, since: int) -> bool:
        """Whether it may be, in the rounds from `since` on."""
        before = len(self) - self._window
        return before < max(1, since) or self.gained(before)

    def gained(self, since: int) -> bool:
        now, then = self.level(len(self)), self.level(since)
        return now.value - then.value > NO_GAIN + 2 * math.hypot(now.stderr or 0, then.stderr or 0)

    @property
    def noisy(self) -> bool:
        return (_mean(self[-1]).stderr or 0) > NOISY

    @property
    def _window(self) -> int:
        return NOISY_WINDOW if self.noisy else 1


def _mean(values: np.ndarray) -> Estimate:
    values = values[np.isfinite(values)]
    if len(values) < 2:
        return Estimate(-math.inf)
    # The error comes from successive differences, so that a trend does not count as noise.
    return Estimate(
        float(values.mean()), math.sqrt(np.mean(np.diff(values) ** 2) / 2 / len(values))
    )


def _family(guide: Guide) -> Family | None:
    return guide.parameters[FREE] if isinstance(guide, BuiltIn) else None


def _units(weights: Any, widening: float) -> Any:
    units = jax.tree.map(np.ones_like, weights)
    if (family := _family(weights[0])) is None:
        return units
    own = _family(units[0])
    own.loc[:], own.log_scale[:] = np.exp(family.log_scale), widening  # type: ignore[union-attr]
    return units


def _rate(rate: float, unit: np.ndarray, moved: np.ndarray) -> np.ndarray:
    return rate * np.maximum(unit, moved / 3)


def _largest_ratio(tree: Any, other: Any) -> float:
    ratios = jax.tree.leaves(jax.tree.map(np.divide, tree, other))
    return max(float(np.max(ratio, initial=0)) for ratio in ratios)
