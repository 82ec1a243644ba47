"""Black-box variational inference: a guide fitted by stochastic gradients, and then checked."""

import math
from dataclasses import replace
from typing import Any

import equinox as eqx
import jax
import numpy as np
from scipy.special import softmax

from estimand.gradients.estimators import Estimator
from estimand.inference import dense
from estimand.inference.ascent import Climber
from estimand.inference.batching import Traced
from estimand.inference.families import (
    RANK,
    Family,
    FullRank,
    Hierarchical,
    LowRank,
    MeanField,
    is_network,
    structure,
)
from estimand.inference.fits import Fit, Report, corrected
from estimand.inference.flows import Flow
from estimand.inference.gaussians import Gaussian
from estimand.inference.guides import BuiltIn, Guide
from estimand.inference.importance import ENOUGH_DRAWS, EXACT_ENOUGH, Weights
from estimand.inference.model import FREE, Model, Point
from estimand.inference.modes import find_modes, separate_shares
from estimand.inference.objective import Objective
from estimand.inference.target import Target, finite_or_zero, nowhere_finite

FULL_RANK_DIMENSIONS, FIRST_SCALE = 64, 0.1
STEP_WORK, MOST_PARTICLES = 1 << 18, 8
FIRST_LOOK, MAX_DRAWS, MAX_VALUES = 256, 1 << 15, 1 << 24


def default_family(model: Model) -> str:
    if not model.dimension or is_network(model):
        return "mean-field"
    if model.dimension <= FULL_RANK_DIMENSIONS:
        return "full-rank"
    return "hierarchical" if 0 < len(structure(model)[0]) < model.dimension else "low-rank"


def fit_stochastic(
    model: Model,
    family: str | Guide,
    estimator: Estimator | None,
    seed: int,
    report: Report,
    look_for_modes: bool = True,
) -> Fit:
    rng = np.random.default_rng(seed)
    guide = family if isinstance(family, Guide) else _first_guide(model, family, rng)
    examples = jax.eval_shape(lambda: guide.sample(jax.random.key(0))[0])
    work = Traced(
        lambda point, key: model.log_density(point, model.params, key), examples, jax.random.key(0)
    ).work
    work += 2 * sum(np.size(leaf) for leaf in jax.tree.leaves(guide.parameters))
    particles = int(np.clip(STEP_WORK // work, 1, MOST_PARTICLES))
    objective = Objective(model, particles, estimator, model.subsampled)
    climber = Climber(objective, guide, model.params, learn_params=True)

    ascent = climber.climb(guide, model.params, seed, lambda done: report(0.8 * done, "climbing"))
    report(0.8, "checking")
    fresh = Fresh(ascent.guide)
    if not np.isfinite(ascent.elbo):
        point = jax.tree.map(lambda column: column[0], Fresh(guide)(1, rng))
        raise nowhere_finite(model, point, model.params)
    points, weights = _weighed(model, ascent.params, fresh, examples, rng)
    fit = Fit(
        family if isinstance(family, str) else "custom",
        corrected(points, weights, fresh),
        weights,
        weights.elbo,
        ascent.settled,
        None,
        ascent.params,
        ascent.guide.parameters,
        ascent.steps,
    )
    if not look_for_modes or not weights.sufficient:
        return fit  # Whether there are other modes would not change the verdict.
    report(0.9, "looking for other modes")
    if not model.discrete and 0 < model.dimension <= dense.MAX_DIMENSION:
        target = Target(model, ascent.params)
        return replace(fit, modes=separate_shares(target, find_modes(target, rng), rng))
    if isinstance(family, Guide):
        return fit
    far = eqx.tree_at(
        lambda each: each.parameters, guide, _first_guide(model, family, rng, far=True).parameters
    )
    second = climber.climb(far, model.params, seed + 1, lambda _: None, most_cuts=0)
    if _covers(points, second.guide, rng):
        return replace(fit, modes=[1.0])
    return replace(fit, modes=softmax([ascent.elbo, second.elbo]).tolist())


class Fresh:
    """New points from a guide."""

    def __init__(self, guide: Guide) -> None:
        def sample(words: Any) -> tuple[Point, Any]:
            return guide.sample(jax.random.wrap_key_data(words, impl="threefry2x32"))

        self._sample = Traced(sample, np.zeros(2, np.uint32)).batched()

    def __call__(self, count: int, rng: np.random.Generator) -> Point:
        return self.scored(count, rng)[0]

    def scored(self, count: int, rng: np.random.Generator) -> tuple[Point, np.ndarray]:
        return self._sample(rng.integers(1 << 32, size=(count, 2), dtype=np.uint32))


def _weighed(
    model: Model, params: Any, fresh: Fresh, example: Point, rng: np.random.Generator
) -> tuple[Point, Weights]:
    """A few draws weighed on all the data, then enough to correct the fit if that is in reach."""
    log_density = Traced(lambda point: model.log_density(point, params), example).batched()
    size = sum(math.prod(leaf.shape) for leaf in example.values())
    count, limit = FIRST_LOOK, max(FIRST_LOOK, min(MAX_DRAWS, MAX_VALUES // max(1, size)))
    while True:
        points, log_q = fresh.scored(count, rng)
        weights = Weights(finite_or_zero(log_density(points) - log_q))
        needed = 1.4 * ENOUGH_DRAWS / max(weights.efficiency, 1e-9)
        done = weights.efficiency >= EXACT_ENOUGH or weights.effective_draws >= 1.2 * ENOUGH_DRAWS
        if done or count == limit or needed > 1.4 * limit or weights.effective_draws < 20:
            return points, weights
        count = min(limit, max(2 * count, int(needed)))


def _first_guide(model: Model, name: str, rng: np.random.Generator, far: bool = False) -> Guide:
    size, spread = model.dimension, 1.0 if far or is_network(model) else 0.3
    loc = spread * rng.standard_normal(size)
    if model.start is not None:  # The user's guess is kept, but for enough noise to break ties.
        loc = model.start + loc * (1 if far else 0.01)
    guide = BuiltIn(model, _first_family(model, name if size else "mean-field", loc, rng))
    for site in model.discrete:
        guide.parameters[site] += spread * rng.standard_normal(guide.parameters[site].shape)
    return guide


def _first_family(model: Model, name: str, loc: np.ndarray, rng: np.random.Generator) -> Family:
    size, log_scale = (
        len(loc),
        np.full(len(loc), math.log(FIRST_SCALE / (3 if is_network(model) else 1))),
    )
    match name:
        case "mean-field":
            return MeanField(loc, log_scale)
        case "low-rank":
            return LowRank(loc, log_scale, 0.1 * rng.standard_normal((min(RANK, size), size)))
        case "hierarchical":
            return Hierarchical.for_model(model, loc, log_scale)
        case "flow":
            return Flow.around(
                Gaussian(loc, FIRST_SCALE * np.eye(size)), structure(model)[0][: size // 2], rng
            )
    return FullRank(loc, log_scale, np.zeros((size, size)))


def _covers(points: Point, other: Guide, rng: np.random.Generator) -> bool:
    """Whether the centre of another fit lies among these draws, in every coordinate."""
    centres = {FREE: other.parameters[FREE].loc}
    if len(points) > 1:
        centres = jax.tree.map(lambda draws: draws.mean(axis=0), Fresh(other)(FIRST_LOOK, rng))
    return all(
        np.all(
            np.abs(draws.mean(axis=0) - centres[name])
            <= 2 * draws.std(axis=0) + 0.1 * (name != FREE)
        )
        for name, draws in points.items()
    )
