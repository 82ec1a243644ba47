"""The graph that a stochastic program draws from and charges its costs to.

The surrogate is DiCE's (Foerster et al., 2018): each cost is multiplied by a factor that is 1 in
value, and whose derivatives are those of the probability of the draws that came before it.
"""

import zlib
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import get_opaque_trace_state
from jax.typing import ArrayLike
from numpyro.distributions import Distribution

from estimand.errors import GradientError
from estimand.gradients.estimators import Estimator, LeaveOneOut


def magic_box(log_prob: Array) -> Array:
    """1 in value, with the derivatives of p(draws) / stop_gradient(p(draws))."""
    return jnp.exp(log_prob - jax.lax.stop_gradient(log_prob))


class ScoredDraw(eqx.Module):
    """A draw whose gradient flows through its probability. `map` gives each field an axis."""

    estimator: Estimator
    baseline_weight: Array  # Zero in value, and in the expectation of each derivative.
    later_costs: Array

    def charged(self, cost: Array) -> "ScoredDraw":
        return ScoredDraw(self.estimator, self.baseline_weight, self.later_costs + cost)


class Graph:
    """What a program passed to `expectation` receives as its first argument."""

    def __init__(self, key: Array, replica: ArrayLike = 0, log_prob_before: Any = None) -> None:
        self._key = key
        self._replica = replica
        self._log_prob_before = log_prob_before  # Of the scored draws outside this `map`.
        self._log_prob: Array | None = None  # Of those made here so far.
        self._names: set[str] = set()
        self._trace = get_opaque_trace_state()
        self._in_map = False
        self.total: Array = jnp.zeros(())
        self.scored: list[ScoredDraw] = []

    def sample(
        self, name: str, distribution: Distribution, estimator: Estimator | None = None
    ) -> Array:
        """Draw from any NumPyro distribution.

        The default estimator, `LeaveOneOut()`, is unbiased whatever is done with the draw.
        """
        key = self._enter(name)
        estimator = LeaveOneOut() if estimator is None else estimator
        if not isinstance(distribution, Distribution) or not isinstance(estimator, Estimator):
            raise GradientError(
                f"Site {name!r} needs a distribution and an estimator, such as Normal(0, 1) and "
                f"Pathwise(); got {distribution!r} and {estimator!r}."
            )
        # Other sites share their noise between replicas, which cancels it from the baselines.
        if estimator.replicas > 1:
            key = jax.random.fold_in(key, self._replica)
        try:
            value, log_prob = estimator.draw(key, distribution)
        except GradientError as error:
            raise GradientError(f"At site {name!r}: {error}") from None
        if log_prob is not None:
            weight = (1 - magic_box(log_prob)) * self._box()
            self.scored.append(ScoredDraw(estimator, weight, jnp.zeros(())))
            self._log_prob = _plus(self._log_prob, log_prob)
        return value

    def cost(self, name: str, value: ArrayLike) -> None:
        """Add `value`, summed if it is an array, to the total whose expectation is wanted."""
        self._claim(name)
        self._charge(self._box() * jnp.sum(jnp.asarray(value, float)))

    def map(self, name: str, f: Callable[["Graph", Any], Any], xs: Any) -> Any:
        """Call `f(g, x)` for each `x` along the first axis of `xs`, and stack what it returns.

        Each element has draws of its own, which are not credited with other elements' costs.
        """
        key = self._enter(name)
        lengths = {jnp.shape(leaf)[:1] for leaf in jax.tree.leaves(xs)}
        if len(lengths) != 1 or lengths == {()}:
            raise GradientError(
                f"g.map at {name!r} needs arrays with one shared first axis; got shapes "
                f"{jax.tree.map(jnp.shape, xs)}. To repeat a program, map over jnp.arange(n)."
            )
        before = _plus(self._log_prob_before, self._log_prob)

        def element(key: Array, x: Any) -> tuple[Any, Array, Array | None, list[ScoredDraw]]:
            inner = Graph(key, self._replica, before)
            return f(inner, x), inner.total, inner._log_prob, inner.scored

        self._in_map = True
        ys, totals, log_probs, scored = jax.vmap(element)(jax.random.split(key, *lengths), xs)
        self._in_map = False
        self._charge(totals.sum())
        self.scored += scored
        if log_probs is not None:  # What follows may use any element's result.
            self._log_prob = _plus(self._log_prob, log_probs.sum())
        return ys

    def _box(self) -> Array | float:
        log_prob = _plus(self._log_prob_before, self._log_prob)
        return 1.0 if log_prob is None else magic_box(log_prob)

    def _charge(self, cost: Array) -> None:
        self.total += cost
        self.scored = [draw.charged(cost) for draw in self.scored]

    def _enter(self, name: str) -> Array:
        """The key of a new site. It depends on the name alone, not on the sites before it."""
        self._claim(name)
        return jax.random.fold_in(self._key, zlib.crc32(name.encode()) >> 1)

    def _claim(self, name: str) -> None:
        if self._in_map:
            raise GradientError(
                f"{name!r} uses the outer graph inside g.map. Use the one that the mapped "
                "function receives as its first argument."
            )
        if get_opaque_trace_state() != self._trace:
            raise GradientError(
                f"{name!r} is inside a JAX transformation (vmap, scan, cond, jit or grad) that the "
                "graph cannot see, where draws would be shared or lost. Use g.map for a batch, "
                "or move the call outside."
            )
        if name in self._names:
            raise GradientError(f"The name {name!r} is used twice. Give each site its own.")
        self._names.add(name)


def _plus(a: Any, b: Any) -> Any:
    """A sum in which None is no term at all, so that a program without scores pays nothing."""
    return b if a is None else a if b is None else a + b
