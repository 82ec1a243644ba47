"""From many starts to a Gaussian on each mode that holds any mass."""

import numpy as np
from scipy.special import softmax

from estimand.inference.gaussians import Fitted, Gaussian, balanced_noise, refine
from estimand.inference.paths import Positions, climb_paths
from estimand.inference.propriety import check_spread
from estimand.inference.target import Target

NEGLIGIBLE = 12.0  # Nats below the best mode's mass.
MAX_REFINEMENTS, VALLEY, MANY_DIMENSIONS = 8, 2.0, 150


def find_modes(
    target: Target, rng: np.random.Generator, first: Fitted | None = None
) -> list[Fitted]:
    """The heaviest comes first."""
    history, noise = climb_paths(target, rng), balanced_noise(rng, target)
    modes = [first or refine(target, _best_on_the_way(target, history, noise), noise)]
    check_spread(target, modes[0])
    cheap = not target.costly and target.dimension <= MANY_DIMENSIONS
    if not first and (cheap or not modes[0].settled):  # A wide start can see past a local trap.
        wide = refine(target, Gaussian(target.centre, np.eye(target.dimension)), noise)
        modes = _joined(modes, wide)

    ends = history[-1]
    # Laplace's estimate. BFGS gives it only roughly, so it merely picks what is worth refining.
    masses = ends.values + np.linalg.slogdet(2 * np.pi * ends.covariances)[1] / 2
    tried: list[Gaussian] = []
    for at in np.argsort(-np.nan_to_num(masses, nan=-np.inf, posinf=-np.inf)):
        best, point = max(mode.elbo for mode in modes), ends.points[at : at + 1]
        if not masses[at] > best - 2 * NEGLIGIBLE or len(tried) >= (
            MAX_REFINEMENTS if modes[0].settled else 1
        ):
            continue
        expected = max(mode.elbo + mode.gaussian.log_prob(point)[0] for mode in modes)
        if ends.values[at] < expected + 2 or any(_distance(each, point) < 2 for each in tried):
            continue
        tried.append(Gaussian.of(point[0], ends.covariances[at]))
        found = refine(target, tried[-1], noise)
        if found.elbo > best - NEGLIGIBLE:
            check_spread(target, found)
            modes = _joined(modes, found)
    return [mode for mode in modes if not mode.elbo < modes[0].elbo - NEGLIGIBLE]


def separate_shares(target: Target, modes: list[Fitted], rng: np.random.Generator) -> list[float]:
    """Of the mass in each mode. A Gaussian that is only on a spur of the first counts with it."""
    shares, along = softmax(np.nan_to_num([mode.elbo for mode in modes])), np.linspace(0, 1, 32)
    best, separate = modes[0].gaussian, []
    for (gaussian, _, _), share in zip(modes[1:], shares[1:], strict=True):
        values = target.log_density(best.mean + np.outer(along, gaussian.mean - best.mean))
        if values.min() > min(values[0], values[-1]) - VALLEY:
            continue
        # A line also leaves a narrow, bent spur. But on one, a Gaussian that is shaken slides off.
        shaken = Gaussian(gaussian.mean, 1.5 * gaussian.root)
        if _alike(refine(target, shaken, balanced_noise(rng, target)).gaussian, gaussian):
            separate.append(float(share))
    return [1 - sum(separate), *separate]


def _joined(modes: list[Fitted], new: Fitted) -> list[Fitted]:
    """Of two on the same mode only the better stays. One that is still moving marks no mode."""
    kept: list[Fitted] = []
    for mode in sorted([*modes, new], key=lambda mode: -mode.elbo):
        if not kept or (mode.settled and not any(_alike(mode.gaussian, k.gaussian) for k in kept)):
            kept.append(mode)
    return kept


def _best_on_the_way(target: Target, history: list[Positions], noise: np.ndarray) -> Gaussian:
    """The highest point may be the neck of a funnel, far from the mass (Zhang et al., 2022)."""
    order = np.argsort(-history[-1].values)
    paths, stages = (
        ([order[0]], history[-1:]) if target.costly else (order[[0, len(order) // 2]], history)
    )
    candidates = [
        Gaussian.of(at.points[path], at.covariances[path]) for path in paths for at in stages
    ]
    if len(candidates) == 1:
        return candidates[0]
    few = np.concatenate([noise[:8], -noise[:8]])
    values = target.log_density(np.concatenate([each.forward(few)[0] for each in candidates]))
    elbos = values.reshape(len(candidates), -1).mean(axis=1) + [each.entropy for each in candidates]
    return candidates[int(np.argmax(elbos)) if np.isfinite(elbos).any() else len(stages) - 1]


def _distance(gaussian: Gaussian, points: np.ndarray) -> float:
    return float(np.linalg.norm(gaussian.whitened(points)))


def _alike(first: Gaussian, second: Gaussian) -> bool:
    apart = max(_distance(first, second.mean[None]), _distance(second, first.mean[None]))
    return apart < 3 and abs(first.log_det - second.log_det) < 2 + len(first.mean) / 10
