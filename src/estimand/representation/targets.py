"""Whether a column of labels or factors holds classes, quantities, or could be either."""

from typing import NamedTuple

import numpy as np

from estimand.data.headers import is_label_heading
from estimand.data.tables import Columns
from estimand.metrics.latent.information import BINS
from estimand.metrics.latent.sampling import numbered
from estimand.metrics.vectors import MAX_VALUE

LEAST_ROWS, MAX_CLASSES, MAX_LEVELS = 30, 1000, 200
FEW_VALUES, FEW_FRACTIONS, ROWS_A_CLASS = 20, 64, 5


class Target(NamedTuple):
    name: str
    known: np.ndarray  # Which rows have a value.
    classes: np.ndarray | None  # Numbered from 0.
    values: np.ndarray | None
    quantity: bool  # Whether its values are worth predicting as numbers.

    def levels(self) -> np.ndarray:
        """Its classes, or if it has too many, bins of equal count."""
        if self.classes is not None and (self.values is None or self.classes.max() < MAX_LEVELS):
            return self.classes
        assert self.values is not None
        edges = np.quantile(self.values[self.known], np.arange(1, BINS) / BINS)
        return np.digitize(self.values, edges)


def targets_of(columns: Columns, role: str) -> tuple[list[Target], list[str]]:
    """Those that can be scored, with any headed "label" first, and why the others cannot."""
    targets, notes = [], []
    for name, cells in columns.items():
        text = cells.dtype.kind == "U"
        known = cells != "" if text else np.abs(cells) < MAX_VALUE
        distinct, rows = np.unique(cells[known]), int(known.sum())
        whole = text or bool((distinct == np.rint(distinct)).all())
        most = FEW_FRACTIONS if not whole else MAX_CLASSES if role == "label" else MAX_LEVELS
        repeats = len(distinct) <= max(FEW_VALUES, rows // (2 if text else ROWS_A_CLASS))
        classes = None
        if repeats and len(distinct) <= most:
            classes = np.zeros(len(cells), int)
            classes[known] = numbered(cells[known])
        if rows < LEAST_ROWS:
            reason = f"only {rows} rows have a value, and it takes {LEAST_ROWS}"
        elif len(distinct) < 2:
            reason = "it has only one value"
        elif text and classes is None:
            example = str(distinct[-1])[:40]
            reason = f"it is text, such as {example!r}, of too many kinds ({len(distinct):,})"
        else:
            quantity = not text and (not whole or len(distinct) > FEW_VALUES)
            targets.append(Target(name, known, classes, None if text else cells, quantity))
            continue
        notes.append(f"The column {name!r} was left out of the {role}s: {reason}.")
    if role == "label":
        targets.sort(key=lambda target: not is_label_heading(target.name))
    return targets, notes
