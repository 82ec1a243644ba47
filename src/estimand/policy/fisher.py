"""The geometry of a policy: how far it has moved, and products with its Fisher matrix."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree

from estimand.acting.agent import Actor, Agent
from estimand.acting.batch import Batch
from estimand.acting.networks import Weights

# Of flat vectors: each array in a tree would cost its own kernels to compile.
Product = Callable[[Array], Array]


def mean_kl(agent: Agent, old: Actor, new: Actor, rows: Batch) -> Array:
    """From the old policy to the new, over the states that were visited."""

    def one(seen: Array) -> Array:
        before, after = agent.output(old, seen), agent.output(new, seen)
        if agent.discrete:
            before, after = jax.nn.log_softmax(before), jax.nn.log_softmax(after)
            return jnp.sum(jnp.exp(before) * (before - after))
        shrinking = jnp.log(agent.deviation(old) / agent.deviation(new))
        shift = (after - before) / agent.deviation(new)
        return jnp.sum((shift**2 + jnp.expm1(2 * shrinking)) / 2 - shrinking)

    return jnp.average(jax.vmap(one)(rows.observations), weights=rows.live)


def fisher_product(agent: Agent, actor: Actor, rows: Batch) -> Product:
    """Averaged over the states that were visited, and exactly over the actions."""

    def coordinates(moved: Actor, seen: Array, share: Array) -> Array:
        """In these the Fisher metric is the Euclidean one."""
        output = agent.output(moved, seen)
        if agent.discrete:
            return jnp.sqrt(share) * 2 * jnp.exp(jax.nn.log_softmax(output) / 2)
        spread = math.sqrt(2) * jnp.log(agent.deviation(moved))
        return jnp.sqrt(share) * jnp.concatenate([output / agent.deviation(actor), spread])

    def of_all(weights: Weights) -> Array:
        moved, shares = actor._replace(weights=weights), rows.live / rows.live.sum()
        return jax.vmap(coordinates, (None, 0, 0))(moved, rows.observations, shares)

    return gram_product(of_all, actor.weights)


def gram_product(function: Callable[[Weights], Array], weights: Weights) -> Product:
    """With J'J, where J is the Jacobian of `function`."""
    unravel = ravel_pytree(weights)[1]
    push = jax.linearize(function, weights)[1]
    pull = jax.linear_transpose(push, weights)
    return lambda vector: flattened(pull(push(unravel(vector))))


def solve(product: Product, target: Array, damping: Any, steps: int) -> Array:
    """(matrix + damping) x = target, by conjugate gradients. JAX's own compiles `product` twice."""

    def step(_: Array, carry: tuple[Array, ...]) -> tuple[Array, ...]:
        x, residual, direction, size = carry
        pushed = product(direction) + damping * direction
        length = jnp.where(size <= 1e-12 * first, 0, size / jnp.sum(direction * pushed))
        residual -= length * pushed
        left = jnp.sum(residual**2)
        return x + length * direction, residual, residual + left / (size + 1e-37) * direction, left

    first = jnp.sum(target**2)
    return jax.lax.fori_loop(0, steps, step, (jnp.zeros_like(target), target, target, first))[0]


def flattened(weights: Any) -> Array:
    return ravel_pytree(weights)[0]


def shifted(actor: Actor, shift: Any) -> Weights:
    centre, unravel = ravel_pytree(actor.weights)
    return unravel(centre + shift)
