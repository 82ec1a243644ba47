"""What can be told of a value's range from how it was computed: enough to know its sign."""

import math
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

INF, TINY = math.inf, sys.float_info.min
RESHAPING = {
    *("broadcast_in_dim", "convert_element_type", "copy", "dynamic_slice", "gather", "reshape"),
    *("rev", "slice", "squeeze", "tile", "transpose"),
}


class Range(NamedTuple):
    """Both ends may be reached. If `flat`, the value may be 0 for a whole region of its inputs."""

    low: float = -INF
    high: float = INF
    flat: bool = False

    @classmethod
    def of_literal(cls, literal: Any) -> "Range":
        value = np.asarray(literal)
        if value.size != 1 or value.dtype.kind not in "biuf":
            return cls()
        number = INF if np.isnan(value) else float(value.item())
        return cls(number, number, number == 0)

    @classmethod
    def between(cls, low: float, high: float) -> "Range":
        """Without its ends."""
        return cls(math.nextafter(low, INF) if low else TINY, math.nextafter(high, -INF))

    @property
    def infinite(self) -> bool:
        return self.low == self.high and math.isinf(self.low)

    @property
    def holds_zero(self) -> bool:
        return self.low <= 0 <= self.high


POSITIVE, UNIT = Range(TINY), Range(-1, 1)
FIXED = {"exp": POSITIVE, "exp2": POSITIVE, "cosh": Range(1), "logistic": Range.between(0, 1)}
FIXED |= dict.fromkeys(("cos", "erf", "sin", "tanh"), UNIT)


def range_after(operation: str, operands: Sequence[Range]) -> Range:
    """An even power counts as "square"."""
    if operation in FIXED or not operands:
        return FIXED.get(operation, Range())
    first, last = operands[0], operands[-1]
    lows, highs, flats = zip(*operands, strict=True)
    match operation:
        case _ if operation in RESHAPING or operation in ("reduce_max", "reduce_min"):
            return first
        case "add":
            return Range(_sum(lows, -INF), _sum(highs, INF), all(flats))
        case "neg":
            return Range(-first.high, -first.low, first.flat)
        case "sub":
            return range_after("add", [first, range_after("neg", [last])])
        case "max":
            return Range(max(lows), max(highs), any(flats) and max(lows) <= 0)
        case "min":
            return Range(min(lows), min(highs), any(flats) and min(highs) >= 0)
        case "select_n":
            never = first.high == 0
            return operands[1] if never else range_after("stack", operands[1:])
        case "concatenate" | "stack":
            return Range(min(lows), max(highs), any(flats))
        case "abs" | "square":
            return Range(0 if first.holds_zero else TINY, INF, first.flat)
        case "div" | "dot_general" | "mul":
            return _signed_as(min(lows), any(flats))
        case "cumsum" | "integer_pow" | "log1p" | "pow" | "reduce_sum" | "rsqrt" | "sqrt":
            return _signed_as(first.low, first.flat)
    return Range()


def _sum(ends: Sequence[float], otherwise: float) -> float:
    return otherwise if math.isnan(total := sum(ends)) else total


def _signed_as(low: float, flat: bool) -> Range:
    return Range(TINY if low > 0 else 0 if low == 0 else -INF, INF, flat)
