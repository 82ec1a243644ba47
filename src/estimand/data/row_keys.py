"""The columns that say which row is which, and how the rows of two tables go together."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from estimand.data.cells import as_number
from estimand.data.headers import COUNTER_HEADINGS, ID_HEADINGS, NAME_HEADINGS
from estimand.data.names import NameIndex, row_numbers
from estimand.errors import InputError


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
            # Fractions with a stray word among them are a damaged column of numbers.
            leads = first and not any(as_number(cell) % 1 > 0 for cell in cells[:20])
            if distinct > 0.9 * len(column) and "" not in column and (headed or leads or files):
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
    indexed = ((cells, NameIndex(names)) for cells, names in pairs)
    cells, index = max(indexed, key=lambda pair: pair[1].overlap(pair[0]))
    names = index.names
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
    rows: dict[int, int] = {}
    for row, cell in enumerate(cells):
        if (at := index.place(cell, f"the {role}")) >= 0 and rows.setdefault(at, row) != row:
            raise InputError(f"The {role} have two rows for {names[at]}. Keep one for each image.")
    if not rows:
        raise InputError(
            f"No name in the {role}, such as {cells[0]!r}, is among the images' names, such as "
            f"{names[0]!r}. Use the same names, or delete that column to match the rows in order."
        )
    order = np.array([rows.get(at, -1) for at in range(len(names))])
    return order, index.notes_on_missing(rows, f"the {role}")


def _is_count(cells: Sequence[str]) -> bool:
    return set(cells) in map(set, row_numbers(len(cells)))


def _is_shuffled_count(cells: Sequence[str]) -> bool:
    return _is_count(cells) and list(cells) not in row_numbers(len(cells))
