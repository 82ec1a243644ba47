"""What headings mean, and how many of a table's first rows are not data."""

import re
from collections import Counter
from itertools import takewhile

from estimand.data.cells import NUMBER, Rows, is_word

MOST_ABOVE = 20
LABEL_HEADINGS = re.compile(r"(label|class|category|target|y)(s|es)?([ _-]?name)?", re.IGNORECASE)
NAME_HEADINGS = re.compile(r"(file|image|img|photo)?[ _-]?(name|id|path|file)?", re.IGNORECASE)
COUNTER_HEADINGS = re.compile(r"|index|idx|row|no\.?|#|unnamed: [\d.]+", re.IGNORECASE)
ID_HEADINGS = re.compile(
    r".*([ _-]id|[a-z](?-i:I[dD]))|(sample|item|row)([ _-]?name)?|subject", re.I
)
NO_UNIT = re.compile(r"[-\u2013\u2014]*")
BRACKETED = re.compile(r"\(.*\)|\[.*\]")
UNIT = re.compile(
    r"([kcmµun]?[mgsl]|px|pixels?|deg(rees?)?|rad|°[cf]?|%|h|min|days?|years?|k?hz|a\.?u\.?|"
    r"secs?|inch(es)?|(?-i:[KNVWJ]|k?Pa)|[$€£]|usd|eur)[²³]?(/\w+)?",
    re.IGNORECASE,
)


def is_label_heading(cell: str) -> bool:
    """A lone y does not count: it may be a class, or a coordinate."""
    return len(cell) > 1 and bool(LABEL_HEADINGS.fullmatch(cell))


def units_row(rows: Rows, surplus: int | None, *, gaps: bool) -> int | None:
    """The place of a row of units just under the header. There are `surplus` rows too many.

    If the table may have `gaps`, a row such as "-,-" could be data, and must be one too many.
    """
    numeric = _numeric_columns(rows)
    for at in range(1, min(MOST_ABOVE, len(rows) - 1)):
        if not _reads_as_units(rows[at], rows[at - 1], numeric):
            continue
        if any(
            cell and cell == row[c] for c, cell in enumerate(rows[at]) for row in rows[at + 1 :]
        ):
            continue  # What recurs in its column is a value.
        plainly = any(is_word(x) and number for x, number in zip(rows[at], numeric, strict=True))
        if gaps and not plainly and (surplus or 0) <= at:
            continue
        if rows_above(rows[:at] + rows[at + 1 :], None if surplus is None else surplus - 1) == at:
            return at
    return None


def _reads_as_units(row: list[str], headings: list[str], numeric: list[bool]) -> bool:
    columns = list(zip(row, headings, numeric, strict=True))
    if any(cell and not heading for cell, heading, _ in columns):  # It is a header under a title.
        return False
    if any(map(is_label_heading, row)):
        return False
    # Where some columns have no unit, any word above numbers is one. The first may be an index.
    sparse = any(heading and not cell for cell, heading, _ in columns[1:])
    return all(
        NO_UNIT.fullmatch(cell)
        or BRACKETED.fullmatch(cell)
        or (number and (UNIT.fullmatch(cell) or (sparse and is_word(cell))))
        for cell, _, number in columns
    )


def _numeric_columns(rows: Rows) -> list[bool]:
    later = zip(*rows[len(rows) // 2 :], strict=True)
    return [any(cells) and not any(map(is_word, cells)) for cells in later]


def rows_above_labels(rows: Rows, count: int) -> int:
    """`rows_above` for exactly `count` training labels, where a wrong guess would shift them all.

    It takes at most one row on less evidence than a heading such as "label".
    """
    for at, row in enumerate(rows[:MOST_ABOVE]):
        known = [cell for cell in row if LABEL_HEADINGS.fullmatch(cell)]
        if known and (len(rows) != count or len(known[0]) > 1):  # Y may be a class.
            return at + 1
    # Any other heading is known as a word above numbers, or as one unrepeated row too many.
    first, *rest = (row[-1] for row in rows)
    above_numbers = bool(rest) and all(map(str.isdigit, rest))
    surplus = len(rows) == count + 1 and first not in rest
    return int(any(map(str.isalpha, first[:1])) and (above_numbers or surplus))


def rows_above(rows: Rows, surplus: int | None) -> int:
    """How many of the first rows are titles and headings. There are `surplus` rows too many."""
    numeric = _numeric_columns(rows)
    counts = [Counter(cells) for cells in zip(*rows, strict=True)]

    if surplus and 0 < surplus < min(MOST_ABOVE, len(rows)):
        last = zip(rows[surplus - 1], counts, strict=True)
        if any(is_label_heading(cell) and seen[cell] == 1 for cell, seen in last):
            return surplus

    # In a column whose words all recur, one that does not stands out.
    settled = [
        0 < sum(n == 1 for n in seen.values()) <= 2 + len(rows) // 50 < len(rows) / 2
        for seen in counts
    ]

    def surely(row: list[str]) -> bool:
        cells = list(zip(row, numeric, counts, strict=True))
        words = sum(is_word(cell) for cell, number, _ in cells if number)
        numbers = sum(bool(NUMBER.fullmatch(cell)) for cell, number, _ in cells if number)
        known = any(_is_heading(cell) and seen[cell] == 1 for cell, _, seen in cells)
        return known or words > numbers

    def doubtful(row: list[str]) -> bool:
        usual = (
            NUMBER.fullmatch(cell) if number else cell and seen[cell] > 1
            for cell, number, seen in zip(row, numeric, counts, strict=True)
        )
        return surely(row) or (any(map(is_word, row)) and not any(usual))

    leading = list(takewhile(doubtful, rows[:-1][:MOST_ABOVE]))
    least = max((at + 1 for at, row in enumerate(leading) if surely(row)), default=0)
    stands_out = any(own and not number for own, number in zip(settled, numeric, strict=True))
    if leading and stands_out:
        least = max(1, least)
    rest = None if surplus is None else surplus - len(leading)
    if _numbers_the_columns(rows[len(leading) :], rest) and not (
        least and all(leading[-1][1:] or [0])
    ):
        return len(leading) + 1
    if surplus is not None and least <= surplus <= len(leading):
        return surplus
    return least or min(1, len(leading))


def _is_heading(cell: str) -> bool:
    return len(cell) > 1 and bool(LABEL_HEADINGS.fullmatch(cell) or NAME_HEADINGS.fullmatch(cell))


def _numbers_the_columns(rows: Rows, surplus: int | None) -> bool:
    """Whether the first row is 0, 1, 2, ...: the headings that pandas gives by default."""
    columns = [at for at, cell in enumerate(rows[0]) if NUMBER.fullmatch(cell)]
    if (
        len(rows) < 2
        or not columns
        or [rows[0][at] for at in columns] != list(map(str, range(len(columns))))
    ):
        return False
    unlike = any(not any(row[at].isdigit() for row in rows[1:]) for at in columns)
    indexed = not rows[0][0] and bool(rows[1][0])
    return unlike or indexed or len(columns) > 3 or (len(columns) > 1 and surplus == 1)
