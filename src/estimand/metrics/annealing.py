"""A decoder's likelihood by annealed importance sampling (Neal, 2001; Wu et al., 2017).

Hamiltonian chains walk from a Gaussian fitted to each example's posterior to that posterior.
Walked backwards from an exact posterior draw, they bound the likelihood from the other side
(Grosse et al., 2015), and only simulated data comes with such a draw.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from numpy.typing import ArrayLike
from scipy.special import expit, logsumexp

from estimand.errors import DivergedError, InputError, check_whole
from estimand.training.compiling import compiled, seeded_key

LogJoint = Callable[[Array, Any], Array]
LEAPFROGS, ACCEPTANCE = 5, 0.7
STAGES, PILOT_STEPS = 25, 5  # The walk's parts, each with a step size; the pilot's steps in each.
FITTING_STEPS, ELBO_ROUNDS = 400, 64


class Annealed(NamedTuple):
    """In nats, with a row for each example. All but `upper` are below log p(x) on average."""

    lower: np.ndarray
    upper: np.ndarray | None
    start_elbo: np.ndarray  # Under the Gaussian that was given.
    fitted_elbo: np.ndarray  # Under the best diagonal Gaussian that was found.


class _Target(NamedTuple):
    """The posterior, in coordinates where the Gaussian is standard."""

    log_joint: LogJoint
    data: Any
    mean: Any
    log_scale: Any

    def log_ratio(self, points: Array) -> Array:
        """log p(x, z) - log q(z), of shape (chains, n)."""
        codes = self.mean[None] + jnp.exp(self.log_scale)[None] * points
        log_q = -(points**2 / 2 + self.log_scale[None] + math.log(2 * math.pi) / 2).sum(axis=-1)
        return self.log_joint(codes, self.data) - log_q

    def at(self, points: Array) -> "_Chains":
        log_ratio, pull_back = jax.vjp(self.log_ratio, points)
        return _Chains(points, log_ratio, *pull_back(jnp.ones_like(log_ratio)))


class _Chains(NamedTuple):
    points: Array
    log_ratio: Array
    slope: Array


def annealed_likelihood(
    log_joint: LogJoint,
    data: Any,
    mean: ArrayLike,
    scale: ArrayLike = 1.0,
    *,
    exact: ArrayLike | None = None,
    steps: int = 500,
    chains: int = 4,
    seed: int = 0,
    progress: Callable[[float], None] = lambda done: None,
) -> Annealed:
    """Bound log p(x) for each of n examples, under any differentiable decoder and prior.

    Args:
        log_joint: (codes of shape (chains, n, latents), `data`) to log p(x, z), (chains, n).
        mean: (n, latents): a first guess at each code. An encoder's, or else the prior's mean.
        scale: The deviation of that guess.
        exact: The codes that the data was simulated from, which add the upper bound.
        steps: How many distributions lie on the way, rounded up to a multiple of 25. The bounds
            close in as this grows.

    The chains start in one mode of the posterior. If there are others, the lower bound misses their
    mass, and the upper one shows it.
    """
    check_whole("The number of annealing steps", steps, 1, 1_000_000)
    check_whole("The number of chains", chains, 1, 10_000)
    mean = np.asarray(mean, np.float32)
    shape = (chains, *mean.shape)
    codes = jax.ShapeDtypeStruct(shape, np.float32)
    if mean.ndim != 2 or jax.eval_shape(lambda z: log_joint(z, data), codes).shape != shape[:2]:
        raise InputError(
            "Wanted a mean of shape (n, latents), and a log_joint from codes of shape "
            f"(chains, n, latents) to (chains, n); the mean has shape {mean.shape}. "
            "Sum the log densities over the latents and the data's own axes."
        )
    if exact is not None and np.shape(exact) != mean.shape:
        raise InputError(f"exact must have the mean's shape, {mean.shape}; got {np.shape(exact)}.")
    if not (np.isfinite(mean).all() and np.all(np.isfinite(scale) & np.greater(scale, 0))):
        raise InputError("The mean must be finite, and the scale finite and above 0.")
    given = _Target(log_joint, data, mean, np.log(np.broadcast_to(scale, mean.shape), dtype="f"))
    fitted, elbos = _fit_gaussian(given, seeded_key(seed, 0), chains)
    if broken := int(np.sum(~np.isfinite(elbos[1]))):
        raise DivergedError(
            f"The log joint is not finite for {broken:,} of {len(mean):,} examples. Look for NaN "
            "in the data, or for a log, root or division in the decoder."
        )
    target = given._replace(mean=fitted[0], log_scale=fitted[1])
    rng, length = np.random.default_rng([seed, 1]), steps_taken(steps) // STAGES
    walked, total = 0, STAGES * (PILOT_STEPS + length * (1 if exact is None else 2))

    def walk(points: Any, betas: np.ndarray, sizes: np.ndarray, adapt: bool) -> np.ndarray:
        """The sum of the log weights. If it adapts, it rewrites `sizes`."""
        nonlocal walked
        count, log_weights = len(betas) // STAGES, np.zeros(shape[:2])
        for stage in range(STAGES):
            # Filled out to one length, so that the pilot and the walks share a compiled program.
            part = np.resize(betas[stage * count :][: count + 1], max(length, PILOT_STEPS) + 1)
            key, rate = seeded_key(seed, 2, walked), np.asarray(0.5 * adapt, np.float32)
            points, gained, tuned = _advance(
                target, points, part, np.asarray(count), sizes[stage], rate, key
            )
            log_weights += np.asarray(gained)
            if adapt:
                sizes[stage:] = tuned
            progress((walked := walked + count) / total)
        return np.nan_to_num(log_weights, nan=-np.inf, neginf=-np.inf)

    # Tuning on the counted chains would bias them, so a pilot settles the step sizes.
    sizes = np.full((STAGES, len(mean)), mean.shape[1] ** -0.25, np.float32)
    walk(rng.standard_normal(shape, np.float32), _schedule(PILOT_STEPS), sizes, adapt=True)
    forward = walk(rng.standard_normal(shape, np.float32), _schedule(length), sizes, adapt=False)
    upper = None
    if exact is not None:
        start = (np.asarray(exact, np.float32) - np.asarray(fitted[0])) / np.exp(fitted[1])
        backward = walk(np.tile(start, (chains, 1, 1)), _schedule(length)[::-1], sizes[::-1], False)
        upper = -logsumexp(backward, axis=0, b=1 / chains)
    return Annealed(logsumexp(forward, axis=0, b=1 / chains), upper, *np.asarray(elbos, float))


def steps_taken(steps: int) -> int:
    return STAGES * math.ceil(steps / STAGES)


def _schedule(length: int) -> np.ndarray:
    """Slow at both ends, where the distributions change fastest."""
    curve = expit(np.linspace(-3, 3, STAGES * length + 1))
    return ((curve - curve[0]) / (curve[-1] - curve[0])).astype(np.float32)


@compiled
def _fit_gaussian(given: _Target, key: Array, draws: int) -> tuple[tuple[Array, Array], Array]:
    """Climb each example's own ELBO (Cremer et al., 2018). Returns it too, before and after."""
    adam = optax.adam(optax.linear_schedule(0.1, 0.0, FITTING_STEPS), b2=0.9)

    def moved(change: Any) -> _Target:
        mean = given.mean + jnp.exp(given.log_scale) * change[0]
        return given._replace(mean=mean, log_scale=given.log_scale + change[1] / 2)

    def elbo(change: Any, key: Array) -> Array:
        points = jax.random.normal(key, (draws, *given.mean.shape), jnp.float32)
        return moved(change).log_ratio(points).mean(axis=0)

    def step(carry: Any, key: Array) -> tuple[Any, None]:
        slope = jax.grad(lambda change: -elbo(change, key).sum())(carry[0])
        update, moments = adam.update(jnp.where(jnp.isfinite(slope), slope, 0), carry[1])
        return (carry[0] + update, moments), None

    none = jnp.zeros((2, *given.mean.shape), jnp.float32)
    keys = jax.random.split(key, FITTING_STEPS + ELBO_ROUNDS)
    (change, _), _ = jax.lax.scan(step, (none, adam.init(none)), keys[ELBO_ROUNDS:])
    # Both ELBOs take the same draws, so that their difference is precise.
    elbos = jax.lax.map(
        lambda change: jax.lax.map(lambda key: elbo(change, key), keys[:ELBO_ROUNDS]).mean(axis=0),
        jnp.stack([none, change]),
    )
    return moved(change)[2:], elbos


@compiled
def _advance(
    target: _Target, points: Array, betas: Array, count: Array, size: Array, rate: Array, key: Array
) -> tuple[Array, Array, Array]:
    """`count` steps along `betas`: the new points, the log weights gained, and the step size."""

    def step(at: Array, carry: tuple[_Chains, Array, Array]) -> tuple[_Chains, Array, Array]:
        chains, gained, size = carry
        gained += (betas[at + 1] - betas[at]) * chains.log_ratio
        chains, chance = _move(target, chains, betas[at + 1], size, jax.random.fold_in(key, at))
        return chains, gained, size * jnp.exp(rate * (chance.mean(axis=0) - ACCEPTANCE))

    chains = target.at(points)
    start = chains, jnp.zeros_like(chains.log_ratio), size
    chains, gained, size = jax.lax.fori_loop(0, count, step, start)
    return chains.points, gained, size


def _move(
    target: _Target, chains: _Chains, beta: Array, size: Array, key: Array
) -> tuple[_Chains, Array]:
    """One Hamiltonian proposal, accepted or not, and its chance."""
    momentum_key, uniform_key = jax.random.split(key)
    momentum = jax.random.normal(momentum_key, chains.points.shape, jnp.float32)
    jitter, luck = jax.random.uniform(uniform_key, (2, *chains.log_ratio.shape), jnp.float32)
    size = (size[None] * (0.2 + 1.2 * jitter))[..., None]  # A fixed length could come full circle.

    def energy(chains: _Chains, momentum: Array) -> Array:
        return (chains.points**2 + momentum**2).sum(axis=-1) / 2 - beta * chains.log_ratio

    def leapfrog(_: Array, state: tuple[_Chains, Array]) -> tuple[_Chains, Array]:
        chains, momentum = state
        momentum += size / 2 * (beta * chains.slope - chains.points)
        chains = target.at(chains.points + size * momentum)
        return chains, momentum + size / 2 * (beta * chains.slope - chains.points)

    proposal = jax.lax.fori_loop(0, LEAPFROGS, leapfrog, (chains, momentum))
    chance = jnp.nan_to_num(jnp.exp(energy(chains, momentum) - energy(*proposal))).clip(max=1)

    def chosen(new: Array, old: Array) -> Array:
        return jnp.where(jnp.expand_dims(luck < chance, range(2, new.ndim)), new, old)

    return jax.tree.map(chosen, proposal[0], chains), chance
