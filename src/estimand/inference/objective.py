"""The negative ELBO, as a program on the gradient engine."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from estimand.gradients import Graph
from estimand.gradients.estimators import Estimator, Pathwise
from estimand.inference.guides import Guide
from estimand.inference.model import FREE, Model

SCORED_DIMENSIONS = 20  # Beyond this, a score function is too noisy to fall back on.


class Anchor(NamedTuple):
    """The log density of all the data at one point, and its gradient."""

    point: Array
    value: Array
    gradient: Array


@dataclass(frozen=True)
class Objective:
    """Each term of the model is a cost of its own, so that a draw is credited only with those in
    its Markov blanket: the Rao-Blackwellisation of Ranganath et al. (2014).
    """

    model: Model
    particles: int
    estimator: Estimator | None = None
    minibatches: bool = False

    def program(
        self, g: Graph, theta: tuple[Guide, Any], key: Array, anchor: Anchor | None
    ) -> None:
        (guide, params), rows = theta, key if self.minibatches else None
        arrays, others = eqx.partition(guide, eqx.is_array)
        # The gradient of log q in its own parameters has mean zero (Roeder et al., 2017).
        held = eqx.combine(jax.lax.stop_gradient(arrays), others).distributions()
        if anchor:  # How far this minibatch is from all the data, near the anchor.
            level, slope = self.anchor(anchor.point, jax.lax.stop_gradient(params), rows)[1:]
            level, slope = level - anchor.value, slope - anchor.gradient

        def particle(g: Graph, _: Array) -> None:
            draws = {}
            for name, q in guide.distributions().items():
                draws[name] = g.sample(name, q, self._estimator(name, q))
                g.cost(f"log q of {name}", held[name].log_prob(draws[name]) / self.particles)
            for name, term in self.model.terms(guide.point(draws), params, rows).items():
                g.cost(f"log p of {name}", -term / self.particles)
            if anchor:  # It has mean zero, and cancels nearly all of the minibatch's noise.
                g.cost(
                    "control variate",
                    (level + slope @ (draws[FREE] - anchor.point)) / self.particles,
                )

        g.map("particles", particle, jnp.arange(self.particles))

    def anchor(self, point: Array, params: Any, rows: Array | None = None) -> Anchor:
        density = jax.value_and_grad(lambda x: self.model.log_density({FREE: x}, params, rows))
        return Anchor(point, *density(point))

    def _estimator(self, name: str, q: Any) -> Estimator | None:
        if self.estimator is not None and self.estimator.accepts(q):
            return self.estimator
        large = name == FREE and self.model.dimension > SCORED_DIMENSIONS
        return Pathwise() if large and self.model.differentiable else None
