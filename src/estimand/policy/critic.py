"""A network that learns the value of a state, and the advantages that it gives."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from estimand.acting.agent import Scaling
from estimand.acting.batch import Batch
from estimand.acting.networks import Neural
from estimand.training.descent import zero_moments

NETWORK, ADAM = Neural((64, 64)), optax.adam(1e-3, b2=0.99)
MINIBATCH, PASSES = 128, 8  # More passes learn the batch by heart, and forget the last one.


class Critic(NamedTuple):
    weights: Array  # As one vector, which compiles to far fewer kernels.
    moments: Any
    scaling: Scaling
    unit: Array  # The size of a typical value, so that the size of the rewards does not matter.

    @classmethod
    def start(cls, rng: np.random.Generator, inputs: int) -> "Critic":
        weights = np.concatenate([part.ravel() for part in NETWORK.start(rng, inputs, 1).values()])
        unit = np.zeros((), np.float32)
        return cls(weights, zero_moments(ADAM, weights), Scaling.empty(inputs), unit)  # type: ignore[arg-type]

    def values(self, seen: Array) -> Array:
        rows = jax.vmap(self.scaling.applied)(seen.reshape(-1, seen.shape[-1]))
        return self.unit * _outputs(self.weights, rows).reshape(seen.shape[:-1])

    def judge(self, batch: Batch, discount: Any, smoothing: float) -> tuple[Array, Array]:
        """The advantages of `batch`, and the values to learn from it."""
        before, after = self.values(jnp.stack([batch.observations, batch.reached]))
        found = advantages(batch, before, after, discount, smoothing)
        return found, found + before

    def fitted(self, rows: Batch, targets: Array) -> "Critic":
        scaling = self.scaling.joined_by(rows.observations, rows.live)
        size = jnp.sqrt(jnp.average(targets**2, weights=rows.live)) + 1e-20
        unit = jnp.maximum(size, 0.99 * self.unit)
        last_layer = np.arange(len(self.weights)) >= len(self.weights) - NETWORK.hidden[-1] - 1
        rescaled = self.weights * jnp.where(last_layer, self.unit / unit, 1)
        # Minibatches take every so-many-th row. An odd stride needs no shuffle to mix the lanes.
        stride = max(1, len(targets) // MINIBATCH) | 1
        places = np.arange(-(-len(targets) // stride) * stride).reshape(-1, stride).T
        chosen = np.minimum(places, len(targets) - 1)
        seen, live = jax.vmap(scaling.applied)(rows.observations), rows.live[chosen]
        hands = seen[chosen], (targets / unit)[chosen], live * (places == chosen)

        def error(weights: Array, seen: Array, wanted: Array, live: Array) -> Array:
            return jnp.mean(live * (_outputs(weights, seen) - wanted) ** 2)

        def step(at: Array, carry: tuple[Array, Any]) -> tuple[Any, Any]:
            gradient = jax.grad(error)(carry[0], *(hand[at % stride] for hand in hands))
            updates, moments = ADAM.update(gradient, carry[1])
            return optax.apply_updates(carry[0], updates), moments

        weights, moments = jax.lax.fori_loop(0, PASSES * stride, step, (rescaled, self.moments))
        return Critic(weights, moments, scaling, unit)


def _outputs(flat: Array, rows: Array) -> Array:
    blank = NETWORK.start(np.random.default_rng(0), rows.shape[1], 1)
    parts = jax.lax.split(flat, [part.size for part in blank.values()])
    weights = {name: x.reshape(blank[name].shape) for name, x in zip(blank, parts, strict=True)}
    return jax.vmap(NETWORK.output, (None, 0))(weights, rows)[:, 0]


def advantages(batch: Batch, before: Array, after: Array, discount: Any, smoothing: float) -> Array:
    """Generalised advantage estimates (Schulman et al., 2016), from the values around each step.

    What follows a truncation still has its value. What follows a termination has none.
    """
    errors = batch.rewards + discount * jnp.where(batch.terminated, 0, after) - before
    errors = jnp.where(batch.live > 0, errors, 0)

    def step(later: Array, now: tuple[Array, Array]) -> tuple[Array, Array]:
        error, ended = now
        advantage = error + discount * smoothing * jnp.where(ended, 0, later)
        return advantage, advantage

    last = jnp.zeros_like(errors[:, 0])
    return jax.lax.scan(step, last, (errors.T, batch.ended.T), reverse=True)[1].T
