"""The one form that every result takes: a value, its uncertainty, and its recipe."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Estimate:
    """A value with its standard error, which is None where there is none to give."""

    value: float
    stderr: float | None = None
    unit: str = ""

    @classmethod
    def of_mean(cls, values: np.ndarray, unit: str = "") -> "Estimate":
        """The mean of independent values."""
        values = np.asarray(values, np.float64)
        stderr = float(values.std(ddof=1)) / math.sqrt(len(values)) if len(values) > 1 else None
        return cls(float(values.mean()), stderr, unit)

    def scaled(self, factor: float, unit: str) -> "Estimate":
        return Estimate(self.value * factor, self.stderr and self.stderr * abs(factor), unit)

    def __float__(self) -> float:
        return float(self.value)

    @property
    def digits(self) -> str:
        """The value and its error, to the second figure of the error."""
        if not self.stderr:
            whole = float(self.value).is_integer()
            small = not whole and abs(self.value) < 1
            return f"{self.value:#.3g}" if small else f"{self.value:,.{0 if whole else 2}f}"
        places = max(0, 1 - math.floor(math.log10(self.stderr)))
        if places > 9 or abs(self.value) > 1e12:
            return f"{self.value:.4g} ± {self.stderr:.2g}"
        return f"{self.value:,.{places}f} ± {self.stderr:,.{places}f}"

    def __str__(self) -> str:
        return f"{self.digits} {self.unit}".strip()


def parts_of(figures: Mapping[str, Estimate], name: str) -> dict[str, Estimate]:
    """The figures called "name[part]", by part."""
    start = f"{name}["
    return {key[len(start) : -1]: value for key, value in figures.items() if key.startswith(start)}


@dataclass(frozen=True)
class Results(Mapping[str, Estimate]):
    """Figures by name, with how they were made and what to beware of."""

    figures: dict[str, Estimate]
    recipe: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def __getitem__(self, name: str) -> Estimate:
        return self.figures[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.figures)

    def __len__(self) -> int:
        return len(self.figures)

    def __str__(self) -> str:
        lines = [f"{name}: {figure}" for name, figure in self.figures.items()]
        return "\n".join(lines + [f"Warning: {warning}" for warning in self.warnings])

    @classmethod
    def joined(cls, *parts: "Results") -> "Results":
        """All of `parts`, in order. Where two share a name, the later one holds."""
        return cls(
            {name: figure for part in parts for name, figure in part.items()},
            {name: value for part in parts for name, value in part.recipe.items()},
            [warning for part in parts for warning in part.warnings],
        )

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> "Results":
        figures = {name: Estimate(**figure) for name, figure in record["figures"].items()}
        return cls(figures, record["recipe"], record["warnings"])
