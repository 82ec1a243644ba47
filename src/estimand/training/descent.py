"""One step of gradient descent on a loss."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from operator import add, itemgetter, not_
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from estimand.networks.layers import is_layer_weight
from estimand.training.devices import shared_out

Figures = dict[str, Array]
Loss = Callable[[Any, Any, Array, Any, Array], tuple[Array, tuple[Any, Figures]]]
WARM_UP_STEPS = 30
DENSE_MICRO_BATCH, MICRO_BATCH_PIXELS = 1024, 16 * 64 * 64
TOGETHER = 8  # The fewest images that batch norm, or a loss that compares them, can work with.


class Clock(NamedTuple):
    step: Array
    progress: Array  # The share of the budget that is spent.


class DescentState(NamedTuple):
    weights: Any
    moments: Any
    memory: Any = None  # What the loss keeps from one call to the next, such as a baseline.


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
    momentum: float = 0.9
    falling: float = 1.0  # The share of the budget, at its end, over which the rate falls.
    least: int = 1  # A micro-batch has this many images, even if the cache does not hold them.

    def start(self, model: Any, memory: Any = None) -> DescentState:
        weights = eqx.filter(model, eqx.is_inexact_array)
        return DescentState(weights, zero_moments(self._adam(), weights), memory)

    def step(
        self, loss: Loss, state: DescentState, batch: Any, key: Array, clock: Clock
    ) -> tuple[DescentState, Figures]:
        """`loss(weights, memory, key, batch, progress)` returns (its mean, (memory, figures)).

        If the loss, a figure or the gradient is not finite, the weights stay as they are.
        """
        memory, gradient, figures = self._gradient(loss, state, batch, key, clock.progress)
        norm = jnp.sqrt(sum(jnp.vdot(part, part) for part in jax.tree.leaves(gradient)))
        figures["gradient_norm"] = norm
        # Zeroing the step is cheaper than choosing between two whole states, which copies both.
        finite = jnp.isfinite(jnp.stack(list(figures.values()))).all()
        scale = 1 / (norm + 1e-20)
        direction = jax.tree.map(lambda part: jnp.where(finite, scale * part, 0), gradient)
        updates, moments = self._adam().update(direction, state.moments, state.weights)
        schedule = jnp.minimum(1, (clock.step + 1) / WARM_UP_STEPS)
        schedule *= jnp.minimum(1, (1 - clock.progress) / self.falling)
        rate = jnp.where(finite, self.learning_rate * schedule, 0)
        weights = optax.tree.add_scale(state.weights, -rate, updates)
        return DescentState(
            weights, moments, optax.tree.where(finite, memory, state.memory)
        ), figures

    def _adam(self) -> optax.GradientTransformation:
        return optax.chain(
            optax.scale_by_adam(b1=self.momentum, b2=0.99, eps=1e-10),
            # Offsets, scales and a prior's means have further to go than a matrix entry has.
            optax.masked(optax.scale(3.0), lambda tree: jax.tree.map(not_, _layer_weights(tree))),
            optax.add_decayed_weights(self.weight_decay, mask=_layer_weights),
        )

    def _gradient(
        self, loss: Loss, state: DescentState, batch: Any, key: Array, progress: Array
    ) -> tuple[Any, Any, Figures]:
        @jax.jit  # Traced once for all the lanes.
        def on(memory: Any, key: Array, part: Any) -> tuple[Any, Any, Figures]:
            (value, (memory, figures)), gradient = jax.value_and_grad(loss, has_aux=True)(
                state.weights, memory, key, shared_out(part, 0), progress
            )
            return memory, gradient, figures | {"loss": value}

        if jax.default_backend() != "cpu":
            return on(state.memory, key, batch)
        count = len(jax.tree.leaves(batch)[0])
        lanes = math.gcd(self.lanes, count)
        least = min(self.least, count // lanes)
        sizes = [n for n in range(least, count + 1) if count % (n * lanes) == 0]
        size = max((n for n in sizes if n <= self.micro_batch), default=sizes[0])
        parts = jax.tree.map(lambda x: x.reshape(-1, lanes, size, *x.shape[1:]), batch)
        keys = jax.random.split(key, (count // (lanes * size), lanes))

        def side_by_side(memory: Any, keys: Array, parts: Any) -> tuple[Any, Any, Figures]:
            results = []
            for lane in range(lanes):  # Not vmapped: independent lanes keep more cores busy.
                memory, *result = on(memory, keys[lane], jax.tree.map(itemgetter(lane), parts))
                results.append(result)
            share = size / count
            return memory, *jax.tree.map(lambda *terms: reduce(add, terms) * share, *results)

        def accumulate(carry: tuple[Any, Any], inputs: tuple[Array, Any]) -> tuple[Any, Figures]:
            memory, gradient, figures = side_by_side(carry[0], *inputs)
            return (memory, optax.tree.add(carry[1], gradient)), figures

        if len(keys) == 1:
            return side_by_side(state.memory, keys[0], jax.tree.map(itemgetter(0), parts))
        start = state.memory, optax.tree.zeros_like(state.weights)
        (memory, gradient), figures = jax.lax.scan(accumulate, start, (keys, parts))
        return memory, gradient, jax.tree.map(jnp.sum, figures)


def micro_batch_for(network: str, shape: tuple[int, ...], batch_size: int, passes: int = 1) -> int:
    """How many images stay in a CPU's cache, if each goes through the network `passes` times."""
    room = DENSE_MICRO_BATCH if network == "dense" else MICRO_BATCH_PIXELS // math.prod(shape[:2])
    return max(1, min(batch_size, room // passes))


def zero_moments(optimiser: optax.GradientTransformation, weights: Any) -> Any:
    """Adam's first state, made in NumPy since JAX would compile a program for each shape."""
    shapes = jax.eval_shape(optimiser.init, weights)
    return jax.tree.map(lambda s: np.zeros(s.shape, s.dtype), shapes)


def _layer_weights(weights: Any) -> Any:
    return jax.tree.map_with_path(lambda path, _: is_layer_weight(path), weights)
