"""One blocked pass over all pairs of features, shared by the kernel and neighbour metrics."""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from estimand.metrics.vectors import side_by_side

TILE = 1024
NEIGHBOURS = 5
WIDE, LOOSE = 4, 2  # The columns, among a point's nearest, of its fifth and its third neighbour.
SMALL_WORK = 1e9  # Multiplications that float64 takes no noticeable time over.
RESOLUTION = 1e-3  # A radius under this share of a point's norm is too fine for float32.


class Points(NamedTuple):
    """One set, shuffled, centred and scaled, so that products lose little to rounding."""

    order: np.ndarray
    vectors: np.ndarray
    half_norms: np.ndarray
    offsets: np.ndarray  # What centring took from each point's products, in the kernel's units.

    def take(self, rows: slice | np.ndarray) -> "Points":
        return Points(*(field[rows] for field in self))

    def tiles(self) -> list[slice]:
        count = len(self.order)
        size = -(-count // -(-count // TILE))
        return [slice(start, start + size) for start in range(0, count, size)]

    def balls(self, nearest: np.ndarray) -> "Balls":
        """Ties are settled as in exact arithmetic, whichever way rounding would tip them."""
        slack = 4 * np.finfo(nearest.dtype).eps * (self.half_norms + nearest[:, -1])
        last = nearest.shape[1] - 1
        return Balls(nearest[:, min(LOOSE, last)] + slack, nearest[:, min(WIDE, last)] - slack)


class Balls(NamedTuple):
    """Half the squared radii round each point, for `<=` and for `<`."""

    closed: np.ndarray
    open: np.ndarray


class Hits(NamedTuple):
    """For each point, whether it meets the other set's points or balls. `dense` counts them."""

    precise: np.ndarray  # Generated points, in the closed real balls.
    recalled: np.ndarray  # Real points, in the closed generated balls.
    dense: np.ndarray  # Generated points, in the open real balls.
    covered: np.ndarray  # Open real balls, and the generated points in them.

    @classmethod
    def among(cls, distances: np.ndarray, real: Balls, generated: Balls) -> "Hits":
        inside = distances < real.open[:, None]
        return cls(
            np.max(distances <= real.closed[:, None], axis=0),
            np.max(distances <= generated.closed, axis=1),
            inside.sum(axis=0, dtype=np.uint16),
            inside.max(axis=1),
        )


@dataclass
class KernelSums:
    """Sums of the kernel, less a constant, over one block of pairs of distinct points."""

    rows: np.ndarray
    columns: np.ndarray
    squares: float = 0.0

    def add(self, rows: slice, columns: slice, part: "KernelSums") -> None:
        self.rows[rows] += part.rows
        self.columns[columns] += part.columns
        self.squares += part.squares


class Cubic(NamedTuple):
    """The kernel (x.y / width + 1)^3 is unit * ((base + u)^3 - base^3), and a constant."""

    unit: float
    base: float
    slope: float  # u is this times the product of two points' vectors, plus their offsets.

    def sums(self, gram: np.ndarray, left: Points, right: Points, own: bool) -> KernelSums:
        u = gram * self.slope
        u += left.offsets[:, None]
        u += right.offsets
        kernel = u + 3 * self.base
        kernel *= u
        kernel += 3 * self.base**2
        kernel *= u
        if own:
            np.fill_diagonal(kernel, 0)
        across, down = (np.ones(length, kernel.dtype) for length in kernel.shape[::-1])
        squares = np.vecdot(kernel, kernel).sum(dtype=float)
        return KernelSums(kernel @ across, down @ kernel, squares)


class Pairs(NamedTuple):
    """What the pass found. Every row is in the shuffled order of its `Points`."""

    real: Points
    generated: Points
    cubic: Cubic
    kernel: tuple[KernelSums, KernelSums, KernelSums]  # Real, generated, and real by generated.
    nearest: tuple[np.ndarray, np.ndarray]  # The distances to each point's neighbours in its set.
    hits: Hits


def survey_pairs(real: np.ndarray, generated: np.ndarray, seed: int) -> Pairs:
    """Large sets are tried in float32 first. Memory grows with n, and time with its square."""
    small = (len(real) + len(generated)) ** 2 * real.shape[1] < SMALL_WORK
    for dtype in (np.float64,) if small else (np.float32, np.float64):
        if (pairs := _survey(real, generated, seed, dtype)) is not None:
            return pairs
    raise AssertionError("float64 always gives an answer")


def distances_between(left: Points, right: Points, gram: np.ndarray | None = None) -> np.ndarray:
    """Half the squared distances. They overwrite `gram`."""
    gram = left.vectors @ right.vectors.T if gram is None else gram
    np.subtract(left.half_norms[:, None], gram, out=gram)
    return np.add(gram, right.half_norms, out=gram)


def smallest(distances: np.ndarray, count: int) -> np.ndarray:
    """The least `count` of each row, in order."""
    if distances.shape[1] > count:
        distances = np.partition(distances, count - 1, axis=1)[:, :count]
    return np.sort(distances, axis=1)


def _survey(real: np.ndarray, generated: np.ndarray, seed: int, dtype: type) -> Pairs | None:
    x, y, cubic = _standardise(real, generated, seed, dtype)
    own = []
    for points in (y, x):
        sums, nearest = _within(points, cubic)
        blurred = nearest[:, min(LOOSE, nearest.shape[1] - 1)] < RESOLUTION * points.half_norms
        if dtype is np.float32 and blurred.mean() > 1e-3:
            return None
        own.append((sums, nearest))
    (y_sums, y_nearest), (x_sums, x_nearest) = own
    cross, hits = _across(x, x.balls(x_nearest), y, y.balls(y_nearest), cubic)
    return Pairs(x, y, cubic, (x_sums, y_sums, cross), (x_nearest, y_nearest), hits)


def _standardise(
    real: np.ndarray, generated: np.ndarray, seed: int, dtype: type
) -> tuple[Points, Points, Cubic]:
    rng, width = np.random.default_rng(seed), real.shape[1]
    orders = [rng.permutation(len(features)) for features in (real, generated)]
    few = np.concatenate([real[orders[0][:256]], generated[orders[1][:256]]], dtype=float)
    centre = few.mean(axis=0)
    reach = max(float(a.max()) - float(a.min()) for a in (real, generated, few)) or 1.0
    constant = 1 + centre @ centre / width
    size = constant + reach**2

    def points(given: tuple[np.ndarray, np.ndarray]) -> Points:
        features, order = given
        count = len(order)
        made = Points(order, np.empty((count, width), dtype), *np.empty((2, count), dtype))
        for start in range(0, count, 64):
            part = made.take(slice(start, start + 64))
            centred = features[part.order] - centre
            part.offsets[:] = centred @ centre / (width * size)
            centred *= 1 / reach
            part.vectors[:], part.half_norms[:] = centred, np.vecdot(centred, centred) / 2
        return made

    x, y = side_by_side(points, zip((real, generated), orders, strict=True))
    return x, y, Cubic(float(size**3), float(constant / size), float(reach**2 / (width * size)))


def _within(points: Points, cubic: Cubic) -> tuple[KernelSums, np.ndarray]:
    """Each tile above the diagonal also stands for its mirror image."""
    count = len(points.order)
    keep = min(NEIGHBOURS, count - 1)

    def tile(place: tuple[slice, slice]) -> tuple[KernelSums, list[np.ndarray]]:
        left, right, own = points.take(place[0]), points.take(place[1]), place[0] == place[1]
        gram = left.vectors @ right.vectors.T
        sums = cubic.sums(gram, left, right, own)
        distances = distances_between(left, right, gram)
        if own:
            np.fill_diagonal(distances, np.inf)
            return sums, [smallest(distances, keep)]
        return sums, [smallest(distances, keep), smallest(distances.T.copy(), keep)]

    places = [(a, b) for a, b in product(points.tiles(), repeat=2) if a.start <= b.start]
    total = KernelSums(both := np.zeros(count), both)  # One array: the matrix is symmetric.
    nearest = np.full((count, keep), np.inf, points.vectors.dtype)
    for place, (sums, found) in zip(places, side_by_side(tile, places), strict=True):
        share = len(found) / 2  # A tile on the diagonal is its own mirror image.
        total.add(
            *place, KernelSums(share * sums.rows, share * sums.columns, 2 * share * sums.squares)
        )
        for rows, distances in zip(place, found, strict=False):
            nearest[rows] = smallest(np.hstack([nearest[rows], distances]), keep)
    return total, nearest


def _across(
    x: Points, x_balls: Balls, y: Points, y_balls: Balls, cubic: Cubic
) -> tuple[KernelSums, Hits]:
    def tile(place: tuple[slice, slice]) -> tuple[KernelSums, Hits]:
        rows, columns = place
        left, right = x.take(rows), y.take(columns)
        gram = left.vectors @ right.vectors.T
        balls = Balls(*(r[rows] for r in x_balls)), Balls(*(r[columns] for r in y_balls))
        sums = cubic.sums(gram, left, right, own=False)
        return sums, Hits.among(distances_between(left, right, gram), *balls)

    places = list(product(x.tiles(), y.tiles()))
    total = KernelSums(np.zeros(len(x.order)), np.zeros(len(y.order)))
    hits = Hits(*(np.zeros(len(points.order), int) for points in (y, x, y, x)))
    for (rows, columns), (sums, found) in zip(places, side_by_side(tile, places), strict=True):
        total.add(rows, columns, sums)
        for whole, part, at in zip(hits, found, (columns, rows) * 2, strict=True):
            whole[at] += part
    return total, hits
