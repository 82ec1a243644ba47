"""Which stored value is black and which is white."""

from dataclasses import dataclass

import numpy as np

from estimand.errors import InputError

BIT_DEPTHS = (8, 10, 12, 14, 16, 24, 32)
ROUNDING = 1e-3  # The share of a range by which float arithmetic may overshoot it.
HOW_TO_STATE = "State it with --range LOW HIGH, or value_range=(low, high) in Python."


@dataclass(frozen=True)
class ValueRange:
    """Values of type `dtype` run from `low` (black) to `high` (white)."""

    dtype: str
    low: float
    high: float

    def holds(self, least: float, greatest: float) -> bool:
        slack = ROUNDING * (self.high - self.low) if self.dtype == "float" else 0
        return self.low - slack <= least and greatest <= self.high + slack

    def to_uint8(self, values: np.ndarray) -> np.ndarray:
        if (self.low, self.high) == (0, 255) and values.dtype == np.uint8:
            return values
        precision = np.result_type(values.dtype, np.float32)
        scaled = (values.astype(precision) - self.low) * (255 / (self.high - self.low))
        return np.rint(scaled).clip(0, 255).astype(np.uint8)

    def __str__(self) -> str:
        return f"{self.low:.10g} to {self.high:.10g}"


def extremes(name: str, values: np.ndarray) -> tuple[float, float]:
    """The least and greatest value, which must be finite."""
    least, greatest = float(values.min()), float(values.max())
    if not np.isfinite([least, greatest]).all():
        found = "NaN" if np.isnan(least) else "infinite"
        raise InputError(
            f"Pixels must be finite numbers, but {name} holds {found} values. "
            "Leave those images out, or fill the gaps (numpy.nan_to_num)."
        )
    return least, greatest


def choose_range(
    dtype: np.dtype,
    least: float,
    greatest: float,
    stated: tuple[float, float] | None,
    recorded: ValueRange | None,
) -> ValueRange:
    """The range of a whole set: as stated, else as a run recorded it, else the evident one."""
    kind = "float" if dtype.kind == "f" else dtype.name
    found = f"The values run from {least:.6g} to {greatest:.6g} ({dtype.name})"
    if stated is not None:
        if not (chosen := ValueRange(kind, *stated)).holds(least, greatest):
            raise InputError(f"{found}, outside the stated range of {chosen}. Widen the range.")
        return chosen
    if recorded is not None and recorded.dtype == kind:
        fits = recorded.holds(least, greatest)
        # Floats of 0 to 1, given to a run that saw 0 to 255, are not an almost black image.
        rescaled = kind == "float" and recorded.high > 32 and greatest <= 1 + ROUNDING
        if fits and not rescaled:
            return recorded
        if not fits and kind not in ("float", "uint8") and recorded.high > 1:
            raise InputError(
                f"{found}, but the run's images ran from {recorded}, and nothing is clipped. "
                f"If these images have another range: {HOW_TO_STATE}"
            )
    for low, high in _evident_ranges(dtype, least, greatest):
        if (chosen := ValueRange(kind, low, high)).holds(least, greatest):
            return chosen
    raise InputError(
        f"{found}, so their range is ambiguous: it is not plainly [0, 1], [-1, 1], [0, 255] "
        f"or a whole number of bits. {HOW_TO_STATE}"
    )


def _evident_ranges(dtype: np.dtype, least: float, greatest: float) -> list[tuple[int, int]]:
    ranges = [(0, 1)]
    if least < -0.25:  # Any nearer to zero could as well be [0, 1] with an undershoot.
        ranges.append((-1, 1))
    if dtype.kind != "f":
        ranges += [(0, 2**bits - 1) for bits in BIT_DEPTHS]
        if dtype == np.int8:
            ranges.append((-128, 127))
    elif greatest > 32:  # Any lower could be standardised data, or [0, 1] with an overshoot.
        ranges.append((0, 255))
    return ranges
