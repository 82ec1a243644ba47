"""One step of gradient descent on a loss."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from operator import add, not_
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

Figures = dict[str, Array]
Loss = Callable[[Any, Array, Array, Array], tuple[Array, Figures]]
WARM_UP_STEPS = 30


class Clock(NamedTuple):
    step: Array
    progress: Array  # The share of the budget that is spent.


class DescentState(NamedTuple):
    weights: Any
    moments: Any


@dataclass(frozen=True)
class Descent:
    """AdamW on the gradient's direction, at a rate that falls in a line to zero with the budget.

    Dividing each gradient by its norm does the work of clipping, with no threshold to tune.
    On a CPU a batch goes down `lanes`, `micro_batch` images at a time, which stay in the cache.
    """

    learning_rate: float
    weight_decay: float
    micro_batch: int
    lanes: int = 2

    def start(self, model: Any) -> DescentState:
        weights = eqx.filter(model, eqx.is_inexact_array)
        shapes = jax.eval_shape(self._adam().init, weights)
        return DescentState(weights, jax.tree.map(lambda s: np.zeros(s.shape, s.dtype), shapes))

    def step(
        self, loss: Loss, state: DescentState, batch: Array, key: Array, clock: Clock
    ) -> tuple[DescentState, Figures]:
        """`loss(weights, key, batch, progress)` returns a mean over the batch, and figures.

        If the loss, a figure or the gradient is not finite, the weights stay as they are.
        """
        gradient, figures = self._gradient(loss, state.weights, batch, key, clock.progress)
        norm = jnp.sqrt(sum(jnp.vdot(part, part) for part in jax.tree.leaves(gradient)))
        figures["gradient_norm"] = norm
        # Zeroing the step is cheaper than choosing between two whole states, which copies both.
        finite = jnp.isfinite(jnp.stack(list(figures.values()))).all()
        scale = 1 / (norm + 1e-20)
        direction = jax.tree.map(lambda part: jnp.where(finite, scale * part, 0), gradient)
        updates, moments = self._adam().update(direction, state.moments, state.weights)
        schedule = jnp.minimum(1, (clock.step + 1) / WARM_UP_STEPS) * (1 - clock.progress)
        rate = jnp.where(finite, self.learning_rate * schedule, 0)
        return DescentState(optax.tree.add_scale(state.weights, -rate, updates), moments), figures

    def _adam(self) -> optax.GradientTransformation:
        return optax.chain(
            optax.scale_by_adam(b1=0.9, b2=0.99, eps=1e-10),
            # Offsets, scales and a prior's means have further to go than a matrix entry has.
            optax.masked(optax.scale(3.0), lambda tree: jax.tree.map(not_, _layer_weights(tree))),
            optax.add_decayed_weights(self.weight_decay, mask=_layer_weights),
        )

    def _gradient(
        self, loss: Loss, weights: Any, batch: Array, key: Array, progress: Array
    ) -> tuple[Any, Figures]:
        @jax.jit  # Traced once for all the lanes.
        def on(key: Array, part: Array) -> tuple[Any, Figures]:
            (value, figures), gradient = jax.value_and_grad(loss, has_aux=True)(
                weights, key, part, progress
            )
            return gradient, figures | {"loss": value}

        if jax.default_backend() != "cpu":
            return on(key, batch)
        lanes = math.gcd(self.lanes, len(batch))
        size = max(n for n in range(1, self.micro_batch + 1) if len(batch) % (n * lanes) == 0)
        parts = batch.reshape(-1, lanes, size, *batch.shape[1:])
        keys = jax.random.split(key, parts.shape[:2])

        def side_by_side(keys: Array, parts: Array) -> tuple[Any, Figures]:
            # Written out, not vmapped: independent lanes let XLA keep more cores busy.
            results = [on(keys[lane], parts[lane]) for lane in range(lanes)]
            return jax.tree.map(lambda *terms: reduce(add, terms) * (size / len(batch)), *results)

        def accumulate(total: Any, inputs: tuple[Array, Array]) -> tuple[Any, Figures]:
            gradient, figures = side_by_side(*inputs)
            return optax.tree.add(total, gradient), figures

        if len(parts) == 1:
            return side_by_side(keys[0], parts[0])
        gradient, figures = jax.lax.scan(accumulate, optax.tree.zeros_like(weights), (keys, parts))
        return gradient, jax.tree.map(jnp.sum, figures)


def _layer_weights(weights: Any) -> Any:
    """Decay belongs on the matrices of layers, not on biases, offsets or a prior."""
    return jax.tree.map_with_path(
        lambda path, _: jax.tree_util.keystr(path[-1:]) == ".weight", weights
    )
