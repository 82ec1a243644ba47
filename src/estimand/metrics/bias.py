"""How much of a Frechet distance is owed to the sets being finite.

The bias falls as (1/n + 1/m) to some power. That power is 1 once the rows outnumber the features
well (Chong and Forsyth, 2020), and lower before then, where it is read off the real set.
"""

import math
from collections.abc import Iterator

import numpy as np

from estimand.estimate import Estimate
from estimand.metrics.frechet import Gaussian, between, with_noise
from estimand.metrics.vectors import side_by_side

LEAST_ROWS = 16
WORK, MAX_REPEATS = 2e9, 16
LEAST_POWER = 0.25


def split_sizes(real_count: int, generated_count: int) -> tuple[int, int]:
    """Two parts of the real set, as near as they can be to the sizes of the two sets."""
    second = min(generated_count, real_count // 2)
    return real_count - second, second


def frechet_figures(real: np.ndarray, generated: np.ndarray, seed: int) -> dict[str, Estimate]:
    """The distance, its limit for endless sets, and what a perfect generator would score."""
    distance, second_order = with_noise(real, generated, seed)
    (n, width), m = real.shape, len(generated)
    if min(n, m) < LEAST_ROWS:
        return {"frechet": distance}
    rng = np.random.default_rng([seed, 3])
    repeats = int(np.clip(WORK // (max(n, m) * width * min(width, max(n, m))), 1, MAX_REPEATS))
    sizes = np.array(split_sizes(n, m))
    linear = min(n, m) > 2.5 * width

    def mean_distance(other: np.ndarray, parts: list[tuple[np.ndarray, np.ndarray]]) -> float:
        """Between parts of the real set and of `other`."""

        def distance(rows: tuple[np.ndarray, np.ndarray]) -> float:
            return between(Gaussian.of(real, rows[0]), Gaussian.of(other, rows[1]))

        return float(np.mean(list(side_by_side(distance, parts))))

    def floor_at(first: int, second: int) -> float:
        orders = [rng.permutation(n) for _ in range(repeats)]
        return mean_distance(real, [(rows[:first], rows[first:][:second]) for rows in orders])

    def halves() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return zip(*(np.array_split(rng.permutation(count), 2) for count in (n, m)), strict=True)

    halved = mean_distance(generated, [pair for _ in range(repeats) for pair in halves()])
    floors = np.array([floor_at(*sizes // shrink) for shrink in ((1,) if linear else (1, 2, 4))])

    # How many doublings lie between the parts of the real set and the two whole sets.
    doublings = math.log2(np.sum(1 / sizes) / (1 / n + 1 / m))
    power = _power(floors, doublings)
    floor = floors[0] / 2 ** (doublings * _power(floors, (1 + doublings) / 2))
    rise, lever = halved - distance.value, 1 / (2**power - 1)
    # Half of what the power changes is counted as doubt, which simulations bear out.
    variance = (distance.stderr or 0) ** 2 + lever**2 * second_order / repeats
    error = math.sqrt(variance + (rise * (lever - 1) / 2) ** 2)
    return {
        "frechet": distance,
        "frechet_floor": Estimate(float(floor)),
        "frechet_extrapolated": Estimate(float(max(0, distance.value - lever * rise)), error),
    }


def _power(floors: np.ndarray, doublings: float) -> float:
    """From the real set's floors at three sizes, for the doubling that ends so far above them."""
    if len(floors) == 1 or not floors.all():
        return 1.0
    near, far = np.diff(np.log2(floors))
    return float(np.clip(near + doublings * max(0, near - far), LEAST_POWER, 1))
