"""What a critic and a generator each minimise: the losses and penalties of Lucic et al. (2018).

A loss takes the critic's scores of real and of generated examples, and gives a value for each pair.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from estimand.distributions import softplus

Score = Callable[[Array], Array]
Penalty = Callable[[Score, Array, Array, Array], Array]


class Game(NamedTuple):
    critic: Callable[[Array, Array], Array]
    generator: Callable[[Array, Array], Array]


def _classify(real: Array, fake: Array) -> Array:
    return softplus(-real) + softplus(fake)


def _raise_score(real: Array, fake: Array) -> Array:
    return -fake


GAMES = {
    "minimax": Game(_classify, lambda real, fake: -softplus(fake)),
    "non-saturating": Game(_classify, lambda real, fake: softplus(-fake)),
    "least-squares": Game(lambda real, fake: (real - 1) ** 2 + fake**2, lambda _, x: (x - 1) ** 2),
    "wasserstein": Game(lambda real, fake: fake - real, _raise_score),
    "hinge": Game(lambda real, fake: jax.nn.relu(1 - real) + jax.nn.relu(1 + fake), _raise_score),
    "relativistic": Game(lambda real, fake: softplus(fake - real), lambda x, y: softplus(x - y)),
}


def _squared_slopes(score: Score, points: Array) -> Array:
    slopes = jax.grad(lambda x: score(x).sum())(points)
    return jnp.sum(slopes.reshape(len(points), -1) ** 2, axis=1)


def _unit_slopes(score: Score, points: Array) -> Array:
    return jnp.mean((jnp.sqrt(_squared_slopes(score, points) + 1e-12) - 1) ** 2)


def _r1(score: Score, real: Array, fake: Array, key: Array) -> Array:
    """Flat at the real examples (Mescheder et al., 2018)."""
    return _squared_slopes(score, real).mean() / 2


def _r1_and_r2(score: Score, real: Array, fake: Array, key: Array) -> Array:
    """Flat at both kinds. Each pair gives one or the other."""
    chosen = jax.random.bernoulli(key, 0.5, (len(real), *[1] * (real.ndim - 1)))
    return _squared_slopes(score, jnp.where(chosen, real, fake)).mean()


def _between(score: Score, real: Array, fake: Array, key: Array) -> Array:
    """A slope of one on the way from real to generated (Gulrajani et al., 2017)."""
    share = jax.random.uniform(key, (len(real), *[1] * (real.ndim - 1)), real.dtype)
    return _unit_slopes(score, real + share * (fake - real))


def _near_real(score: Score, real: Array, fake: Array, key: Array) -> Array:
    """A slope of one round the real examples (Kodali et al., 2017)."""
    return _unit_slopes(
        score, real + real.std() / 4 * jax.random.normal(key, real.shape, real.dtype)
    )


PENALTIES: dict[str, Penalty] = {
    "r1": _r1,
    "r1-r2": _r1_and_r2,
    "gp": _between,
    "dragan": _near_real,
}
