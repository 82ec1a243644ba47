"""Summing a model's discrete sites out, where their structure allows it.

A site with many elements can be summed out if each element touches only its own terms, as in a
mixture, or also those of the next element, as in a hidden Markov model. A few evaluations then give
the terms for every value. That structure is not assumed: the table must reproduce the model.
"""

import itertools
import math
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.nn import logsumexp

from estimand.inference.model import Discrete, Model, Point, Sum, total

MAX_EVALUATIONS, TRIALS = 1024, 4


def summed_out(model: Model) -> Model:
    """The model over its continuous sites alone, or else the model as it is."""
    if not model.discrete or any(site.outcomes is None for site in model.discrete.values()):
        return model
    widest = max((site.shape for site in model.discrete.values()), key=math.prod)
    wide = {name: site for name, site in model.discrete.items() if site.shape == widest}
    for sites, chained in ((wide, False), (wide, True), ({}, False)):
        table = Table(model, sites, chained)
        if (
            (table.length > 1 or not sites)
            and table.evaluations <= MAX_EVALUATIONS
            and table.fits()
        ):
            return replace(
                model, discrete={}, summed=Sum(list(model.discrete), table.log_density, table.draw)
            )
    return model


@dataclass(frozen=True)
class Table:
    """The `wide` sites are summed an element at a time. The others are summed jointly."""

    model: Model
    wide: dict[str, Discrete]
    chained: bool

    @property
    def narrow(self) -> dict[str, Discrete]:
        return {name: site for name, site in self.model.discrete.items() if name not in self.wide}

    @property
    def length(self) -> int:
        return max((math.prod(site.shape) for site in self.wide.values()), default=1)

    @property
    def states(self) -> int:
        """How many values one element of all the wide sites can take."""
        return math.prod(site.outcomes or 1 for site in self.wide.values())

    @property
    def cases(self) -> int:
        sizes = [(site.outcomes or 1, math.prod(site.shape)) for site in self.narrow.values()]
        return math.prod(outcomes ** min(size, 64) for outcomes, size in sizes)

    @property
    def evaluations(self) -> int:
        return self.cases * self.states ** (1 + self.chained)

    def log_density(self, free: dict[str, Any]) -> Array:
        return logsumexp(self._marginals(*self._tabulate(free)))

    def draw(self, free: dict[str, Any], key: Array) -> Point:
        shared, own = self._tabulate(free)
        case_key, key = jax.random.split(key)
        case = jax.random.categorical(case_key, self._marginals(shared, own))
        states = (
            _draw_chain(own[case], key) if self.chained else jax.random.categorical(key, own[case])
        )
        return self._point(case, states)

    def fits(self) -> bool:
        """Whether the table gives the model's own log density at some random points."""
        if not self.wide:
            return True

        def both(free: dict[str, Any], case: Array, states: Array) -> tuple[Array, Array]:
            shared, own = self._tabulate(free)
            index = (jnp.roll(states, 1), states) if self.chained else (states,)
            tabled = shared[case] + own[case, jnp.arange(self.length), *index].sum()
            return tabled, total(self.model.evaluate(free, self._point(case, states), None).terms)

        rng, sites = np.random.default_rng(0), self.model.continuous
        free = {name: rng.uniform(-1, 1, (TRIALS, *site.shape)) for name, site in sites.items()}
        cases, states = (
            rng.integers(self.cases, size=TRIALS),
            rng.integers(self.states, size=(TRIALS, self.length)),
        )
        params = jax.device_put(self.model.params)
        compare = jax.vmap(lambda free, *rest: both(free | params, *rest))
        tabled, true = map(np.asarray, jax.jit(compare)(free, cases, states))
        return bool(
            np.isfinite(true).any() and np.allclose(tabled, true, 1e-10, 1e-8, equal_nan=True)
        )

    def _point(self, case: Array, states: Array) -> Point:
        point = {}
        for name, site in self.narrow.items():
            assert site.outcomes
            powers = site.outcomes ** np.arange(math.prod(site.shape)).reshape(site.shape)
            point[name] = site.lowest + case // powers % site.outcomes
            case //= site.outcomes**powers.size
        for name, site in self.wide.items():
            assert site.outcomes
            point[name] = site.lowest + (states % site.outcomes).reshape(site.shape)
            states //= site.outcomes
        return point

    def _tabulate(self, free: dict[str, Any]) -> tuple[Array, Array]:
        """For each case, its shared terms, and each element's: (length, [state before], state)."""
        odd = np.arange(self.length) % 2
        pairs = np.array(list(itertools.product(range(self.states), repeat=2)))
        patterns = (
            pairs[:, odd] if self.chained else np.arange(self.states)[:, None] + 0 * odd[None]
        )

        def evaluate(case: Array, states: Array) -> tuple[Array, Array]:
            shared, own = jnp.zeros(()), jnp.zeros(self.length)
            for term in self.model.evaluate(free, self._point(case, states), None).terms.values():
                if (by_element := self._by_element(jnp.asarray(term))) is None:
                    shared += jnp.sum(term)
                else:
                    own += by_element
            return shared, own

        of_case = jax.vmap(evaluate, (None, 0), (0, -1))
        shared, own = jax.vmap(of_case, (0, None))(jnp.arange(self.cases), jnp.asarray(patterns))
        if self.chained:  # Alternating patterns put every pair of states at every pair of elements.
            own = own.reshape(self.cases, self.length, self.states, self.states)
            own = jnp.where(odd[None, :, None, None], own, own.swapaxes(2, 3))
        return shared[:, 0], own

    def _by_element(self, term: Array) -> Array | None:
        """A term summed over all but the wide sites' axes, if it begins or ends with those."""
        if not self.wide:
            return None
        axes, term = tuple(n for n in next(iter(self.wide.values())).shape if n > 1), term.squeeze()
        if term.shape[: len(axes)] == axes:
            return term.reshape(self.length, -1).sum(axis=1)
        return (
            term.reshape(-1, self.length).sum(axis=0) if term.shape[-len(axes) :] == axes else None
        )

    def _marginals(self, shared: Array, own: Array) -> Array:
        if self.chained:
            return shared + logsumexp(jax.vmap(_forward)(own)[:, -1], axis=-1)
        return shared + logsumexp(own, axis=-1).sum(axis=1)


def _forward(pairs: Array) -> Array:
    """For each element and state, the log sum over the chain up to there."""

    def step(before: Array, pair: Array) -> tuple[Array, Array]:
        after = logsumexp(before[:, None] + pair, axis=0)
        return after, after

    return jnp.concatenate([pairs[:1, 0], jax.lax.scan(step, pairs[0, 0], pairs[1:])[1]])


def _draw_chain(pairs: Array, key: Array) -> Array:
    def step(after: Array, inputs: tuple[Array, Array]) -> tuple[Array, Array]:
        state = jnp.argmax(inputs[0] + after)
        return inputs[1][:, state], state

    scores = _forward(pairs) + jax.random.gumbel(key, pairs.shape[:2])
    return jax.lax.scan(step, jnp.zeros(pairs.shape[1]), (scores, pairs), reverse=True)[1]
