"""Arithmetic that gives the same bits on every machine, library version, thread count and batch.

IEEE 754 fixes the result of a single +, -, * or /, and NumPy never fuses two of them. It fixes
neither the order of a sum nor any other function. So sums are taken only of whole numbers, scaled
by a power of two and too small to be rounded, and the functions are built here from the four.
"""

from itertools import accumulate

import numpy as np

FACTOR_BITS = 18  # A sum of 2**17 products of two such numbers fits the 53 bits of a float.
LOG_TWO = 0.6931471805599453
REACH, KNOTS_A_UNIT = 24, 64


def factor(values: np.ndarray, axis: int) -> np.ndarray:
    """`values`, rounded so that a product of two factors, summed over `axis`, is exact."""
    values = np.asarray(values, np.float64)
    _, exponent = np.frexp(np.maximum(np.abs(values).max(axis, keepdims=True), 2.0**-64))
    unit = np.ldexp(1.0, exponent - FACTOR_BITS)
    return np.rint(values / unit) * unit


def product(x: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """`x @ matrix`, for a matrix that is a `factor` along its first axis."""
    return (factor(x.reshape(-1, x.shape[-1]), 1) @ matrix).reshape(*x.shape[:-1], -1)


def total(values: np.ndarray) -> np.ndarray:
    """The sum along the last axis, of values held within 2**24 and rounded to 2**-16."""
    return np.rint(values.clip(-(2.0**24), 2.0**24) * 2.0**16).sum(axis=-1) / 2.0**16


def exp(x: np.ndarray) -> np.ndarray:
    """To a part in 10**8."""
    x = x.clip(-600, 600)
    doublings = np.rint(x / LOG_TWO)
    rest, series = x - doublings * LOG_TWO, np.ones_like(x)
    for power in range(7, 0, -1):
        series *= rest
        series *= 1 / power
        series += 1
    return np.ldexp(series, doublings.astype(np.int32))


def softly_bounded(x: np.ndarray, limit: float) -> np.ndarray:
    return limit * (2 / (1 + exp(-2 * x / limit)) - 1)


class Curve:
    """Straight lines between a function's values at `KNOTS`, and level beyond those."""

    def __init__(self, values: np.ndarray) -> None:
        self.values, self.rises = values, np.diff(values, append=values[-1])

    def __call__(self, x: np.ndarray) -> np.ndarray:
        place = x.clip(-REACH, REACH)
        place += REACH
        place *= KNOTS_A_UNIT
        knot = place.astype(np.intp)
        place -= knot
        place *= self.rises.take(knot)
        place += self.values.take(knot)
        return place


def _normal_areas() -> np.ndarray:
    middles = (KNOTS[1:] + KNOTS[:-1]) / 2
    areas = np.array(list(accumulate(exp(-middles * middles / 2).tolist(), initial=0.0)))
    return areas / areas[-1]


KNOTS = np.arange(-REACH * KNOTS_A_UNIT, REACH * KNOTS_A_UNIT + 1) / KNOTS_A_UNIT
sigmoid, normal_cdf = Curve(1 / (1 + exp(-KNOTS))), Curve(_normal_areas())
