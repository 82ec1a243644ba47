"""`expectation`: a stochastic program into a function that JAX can differentiate."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from estimand.gradients.graph import Graph, ScoredDraw


def expectation(program: Callable[..., Any], *, has_aux: bool = False) -> Callable[..., Any]:
    """Turn `program(g, theta, *args)` into `loss(theta, key, *args)`.

    The value of `loss` is an unbiased estimate of the expected sum of the program's costs, and its
    derivatives estimate that expectation's. It works under `jax.grad`, `jit` and `vmap`.

    With `has_aux`, `loss` returns (estimate, what the program returned). Where an estimator runs
    the program several times, that is what the first run returned.
    """

    def loss(theta: Any, key: Array, *args: Any, **kwargs: Any) -> Any:
        def run(replica: ArrayLike) -> tuple[Array, list[ScoredDraw], Any]:
            graph = Graph(key, replica)
            aux = program(graph, theta, *args, **kwargs)
            return graph.total, graph.scored, aux

        # The first run finds the sites. Under jit, whatever of it goes unused is compiled away.
        total, scored, aux = run(0)
        if scored:
            replicas = max(draw.estimator.replicas for draw in scored)
            totals, scored = jax.vmap(lambda replica: run(replica)[:2])(jnp.arange(replicas))
            total = (totals.sum() + sum(map(_baseline_term, scored))) / replicas
        return (total, aux) if has_aux else total

    return loss


def _baseline_term(draw: ScoredDraw) -> Array:
    # A gradient through the baseline would only add noise: its weight has mean zero.
    baseline = draw.estimator.baseline(jax.lax.stop_gradient(draw.later_costs))
    return jnp.sum(draw.baseline_weight * baseline)
