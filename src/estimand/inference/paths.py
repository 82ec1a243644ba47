"""BFGS from many starts at once, so that each step is one call of the compiled density."""

from typing import NamedTuple

import numpy as np

from estimand.inference.model import FREE
from estimand.inference.target import COSTLY_WORK, Target, nowhere_finite

STARTS, MOST_STEPS, LONGEST_BOUNDED_STEP = 64, 800, 4.0
SETTLED = 1e-9  # The gain in log density that a path still expects.


class Positions(NamedTuple):
    """A row for each path. An inverse Hessian is the covariance of a Gaussian that fits there."""

    points: np.ndarray
    values: np.ndarray
    covariances: np.ndarray


def climb_paths(target: Target, rng: np.random.Generator) -> list[Positions]:
    """Where the paths stood after 0, 1, 2, 4, 8... steps, and at the end."""
    points, values, gradients = _starts(target, rng)
    covariances = np.tile(np.eye(target.dimension), (len(points), 1, 1))
    lengths = 1 / np.maximum(1, np.linalg.norm(gradients, axis=1))
    history, last, bounded = [], 200 + min(10 * target.dimension, MOST_STEPS), target.model.bounded
    for step in range(last):
        if step & (step - 1) == 0:
            history.append(Positions(points.copy(), values.copy(), covariances.copy()))
        directions = (covariances @ gradients[..., None])[..., 0]
        slopes = np.sum(directions * gradients, axis=1)
        moving = (slopes > SETTLED) & (lengths * slopes > 1e-14 * (1 + np.abs(values)))
        if moving.mean() <= 0.5:  # A straggler gets twice as long as most needed.
            last = min(last, 2 * step + 10)
        if not moving.any() or step >= last:
            break
        at = np.flatnonzero(moving)
        reach = np.abs(directions[at] * bounded).max(axis=1)
        lengths[at] = np.minimum(lengths[at], LONGEST_BOUNDED_STEP / (reach + 1e-300))
        moves, expected = lengths[at, None] * directions[at], lengths[at] * slopes[at]
        new_values, new_gradients = target.with_gradient(points[at] + moves)
        gains, changes = new_values - values[at], gradients[at] - new_gradients

        taken = gains >= 1e-4 * expected
        curved = taken & (np.sum(moves * changes, axis=1) > 1e-3 * expected)
        covariances[at[curved]] = _updated(covariances[at[curved]], moves[curved], changes[curved])
        points[at[taken]] += moves[taken]
        values[at[taken]], gradients[at[taken]] = new_values[taken], new_gradients[taken]
        parabola = np.clip(expected / (2 * (expected - gains)), 0.05, 0.5)
        longer = np.where(curved, np.minimum(1, 10 * lengths[at]), 4 * lengths[at])
        lengths[at] = np.where(taken, longer, parabola * lengths[at])
    return [*history, Positions(points, values, covariances)]


def _starts(target: Target, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Near the first guess, and some far from it in case another mode is there."""
    model, size = target.model, target.dimension
    count = min(STARTS, STARTS * COSTLY_WORK // (4 * target.work), (1 << 18) // size**2)
    count = max(4 if target.costly else 8, count if model.differentiable else 128 // size)
    centre = target.centre
    radii = np.concatenate([np.full(count - count // 2, 2.0), np.geomspace(4, 100, count // 2)])
    # A logarithm far from 0 is no likelier to be right, and can make a simulation very slow.
    radii = np.minimum(radii[:, None], np.where(model.bounded, 3, np.inf))
    offsets = radii * rng.uniform(-1, 1, (count, size))
    # In many dimensions a random direction is never the one in which all of them grow together.
    diagonal = offsets[count // 2 + 1 :: 2]
    signs = (-1.0) ** np.arange(len(diagonal))[:, None]
    diagonal += signs * radii[count // 2 + 1 :: 2] - 0.9 * diagonal
    offsets[0] *= model.start is None
    values, gradients = target.with_gradient(centre + offsets)
    for _ in range(12):
        if not (lost := ~np.isfinite(values)).any():
            break
        radii[lost] /= 2
        offsets[lost] = radii[lost] * rng.uniform(-1, 1, (lost.sum(), size))
        values[lost], gradients[lost] = target.with_gradient(centre + offsets[lost])
    if not (found := np.isfinite(values)).any():
        raise nowhere_finite(model, {FREE: centre + offsets[0]}, target.params)
    return (centre + offsets)[found], values[found], gradients[found]


def _updated(covariances: np.ndarray, moves: np.ndarray, changes: np.ndarray) -> np.ndarray:
    scaled = moves / np.sum(moves * changes, axis=1, keepdims=True)
    bent = (covariances @ changes[..., None])[..., 0]
    half = (moves + np.sum(changes * bent, axis=1, keepdims=True) * scaled) / 2 - bent
    outer = half[:, :, None] * scaled[:, None, :]
    return covariances + outer + outer.swapaxes(1, 2)
