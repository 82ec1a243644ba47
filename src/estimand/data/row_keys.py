"""The columns that say which row is which, and how the rows of two tables go together."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from estimand.data.label_tables import NAME_HEADINGS, NameIndex, row_numbers
from estimand.errors import InputError

COUNTER_HEADINGS = re.compile(r"|index|idx|row|no\.?|#|unnamed: [\d.]+", re.IGNORECASE)
ID_HEADINGS = re.compile(
    r".*([ _-]id|[a-z](?-i:I[dD]))|(sample|item|row)([ _-]?name)?|subject", re.I
)


class Keys(NamedTuple):
    """A counter, such as pandas' index, means something only beside another counter."""

    names: Sequence[Sequence[str]] = ()
    counter: Sequence[str] | None = None

    def adding(self, heading: str, column: np.ndarray, cells: list[str], first: bool) -> "Keys":
        """With this column, if it is a key. `cells` is its text."""
        headed = bool(NAME_HEADINGS.fullmatch(heading) or ID_HEADINGS.fullmatch(heading))
        counts = bool(COUNTER_HEADINGS.fullmatch(heading))
        distinct = len(np.unique(column))
        if column.dtype.kind == "U":
            files = all(re.search(r"\.[a-zA-Z]{3,4}$", cell) for cell in cells[:20])
            if distinct > 0.9 * len(column) and "" not in column and (headed or first or files):
                return self._replace(names=[cells, *self.names])
        elif distinct == len(column) and (column == np.rint(column)).all():
            numbers = [f"{cell:.0f}" for cell in column]
            if counts and (heading or first):
                return self._replace(counter=self.counter or numbers)
            if heading and (headed or (first and np.ptp(column) == len(column) - 1)):
                return self._replace(names=[*self.names, numbers])
        return self


def matching_rows(own: Keys, other: Keys, role: str) -> tuple[np.ndarray, list[str]] | None:
    """The row of `own` for each of `other` (-1 for none), and notes; or None to go by order."""
    pairs = [(cells, names) for names in other.names for cells in own.names]
    if not pairs and own.counter and other.counter:
        pairs = [(own.counter, other.counter)]
    if not pairs and any(map(_is_shuffled_count, filter(None, (own.counter, *own.names)))):
        raise InputError(
            f"The {role} number their rows out of order, and there are no such numbers to match "
            "them with. Sort the rows by that number, or delete its column."
        )
    if not pairs or any(list(cells) == list(names) for cells, names in pairs):
        return None
    cells, names = max(pairs, key=lambda pair: overlap(*pair))
    # Two ways of counting the same rows, as from 0 and from 1, would match each to its neighbour.
    if (
        len(cells) == len(names)
        and _is_count(cells)
        and _is_count(names)
        and set(cells) != set(names)
    ):
        raise InputError(
            f"The {role} count their rows from {min(map(int, cells))}, and the rows that they "
            f"describe are counted from {min(map(int, names))}. Delete that column."
        )
    index, rows = NameIndex(names), np.full(len(names), -1)
    for row, cell in enumerate(cells):
        found = index.find(cell)
        if len(found) > 1 or (found and rows[found[0]] >= 0):
            raise InputError(
                f"{cell!r} in the {role} does not pick out one image. Write each name once, with "
                "its folder."
            )
        rows[found] = row
    if (missing := rows < 0).all():
        raise InputError(
            f"No name in the {role}, such as {cells[0]!r}, is among the images' names, such as "
            f"{names[0]!r}. Use the same names, or delete that column to match the rows in order."
        )
    note = (
        f"{missing.sum():,} images, such as {names[int(missing.argmax())]}, have no row of {role}."
    )
    return rows, [note] * bool(missing.any())


def overlap(cells: Sequence[str], names: Sequence[str]) -> float:
    """The share of the first few `cells` that are among `names`, each a different one."""
    index, few = NameIndex(names), cells[:200]
    return len({cell for cell in few if index.find(cell)}) / len(few)


def _is_count(cells: Sequence[str]) -> bool:
    return set(cells) in map(set, row_numbers(len(cells)))


def _is_shuffled_count(cells: Sequence[str]) -> bool:
    return _is_count(cells) and list(cells) not in row_numbers(len(cells))
