"""A CSV file of numbers or words, as a spreadsheet, pandas or numpy.savetxt saves it."""

import csv
import io
import re
from collections import Counter
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

from estimand.data.label_tables import LABEL_HEADINGS, NAME_HEADINGS, Rows, table_text
from estimand.errors import InputError

HEAD_ROWS, MOST_ABOVE = 400, 20
MISSING = {"", "na", "nan", "n/a", "#n/a", "null", "none", "?", "-"}  # Among numbers.
NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|inf)", re.IGNORECASE)
NO_SEPARATOR = "\x1f"


def read_spreadsheet(path: Path, count: int | None) -> Any:
    """A data frame, with "" for a missing heading. `count` is how many rows are expected.

    Blank rows are dropped, unless they make up that count: then they are missing values.
    """
    import pandas as pd  # Slow to import.

    text = table_text(path)
    try:
        separator = _separator(text)
        head = _head(text, separator)
        filled = [at for at, row in enumerate(head) if any(row)]
        if not filled:
            raise InputError(f"{path} is empty. Give a row for each image.")
        rows = sum(1 for _ in re.finditer(r'^[ \t,;|"]*[^\s,;|"]', text, re.MULTILINE))
        above = _rows_above([head[at] for at in filled], None if count is None else rows - count)
        commas = separator != "," and any(re.fullmatch(r"-?\d+,\d+", x) for x in head[filled[-1]])
        frame = pd.read_csv(
            io.StringIO(text),
            sep=r"\s+" if separator == " " else separator,
            names=range(len(head[0])),
            skiprows=filled[above - 1] + 1 if above else 0,
            skip_blank_lines=False,
            skipinitialspace=True,
            decimal="," if commas else ".",
            keep_default_na=False,
            na_values=[""],
            low_memory=False,
        )
    except (csv.Error, pd.errors.ParserError) as error:
        raise InputError(
            f"{path} is not a table ({str(error).strip()}). Save it as CSV."
        ) from error
    headings = head[filled[above - 1]] if above else []
    titled = 2 * sum(map(bool, headings)) >= frame.notna().any().sum()
    frame.columns = headings if headings and titled else [""] * frame.shape[1]
    used = frame.notna().any(axis=1).to_numpy()
    if count and used.sum() < count <= len(frame) and not used[count:].any():
        used = frame.index < count if len(frame) == count or used[count - 1] else used
    return frame.loc[used, frame.notna().any().to_numpy()]


def _separator(text: str) -> str:
    lines = [line for line in text[: 1 << 20].splitlines()[:HEAD_ROWS] if line.strip()]
    later = [re.sub(r'"[^"]*"', "x", line) for line in lines[len(lines) // 2 :]]
    for separator in "\t;|,":
        if 2 * sum(separator in line for line in later) > len(later):
            # One heading above cells such as 0,25 is one column with decimal commas.
            single = separator == "," and "," not in lines[0] and all(map(NUMBER.fullmatch, later))
            return NO_SEPARATOR if single and not any(map(_is_word, lines[1:])) else separator
    cells = [line.split() for line in later]
    spaced = any(len(row) > 1 for row in cells) and not any(_is_word(x) for r in cells for x in r)
    return " " if spaced else NO_SEPARATOR


def _head(text: str, separator: str) -> Rows:
    lines = io.StringIO(text)
    if separator == " ":
        cells: Any = (line.lstrip("# ").split() for line in lines)
    else:
        cells = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = [[cell.strip() for cell in row] for row in islice(cells, HEAD_ROWS)]
    for row in filter(None, rows[:MOST_ABOVE]):
        row[0] = row[0].removeprefix("# ")
    width = max(map(len, rows), default=0)
    return [row + [""] * (width - len(row)) for row in rows]


def _is_word(cell: str) -> bool:
    return not NUMBER.fullmatch(cell) and cell.lower() not in MISSING


def _rows_above(rows: Rows, surplus: int | None) -> int:
    """How many of the first rows are titles and headings. There are `surplus` rows too many."""
    later = list(zip(*rows[len(rows) // 2 :], strict=True))
    numeric = [any(cells) and not any(map(_is_word, cells)) for cells in later]
    counts = [Counter(cells) for cells in zip(*rows, strict=True)]

    def misplaced(row: list[str]) -> bool:
        return any(_is_word(cell) for cell, number in zip(row, numeric, strict=True) if number)

    def doubtful(row: list[str]) -> bool:
        usual = (
            NUMBER.fullmatch(cell) if number else cell and seen[cell] > 1
            for cell, number, seen in zip(row, numeric, counts, strict=True)
        )
        return misplaced(row) or (any(map(_is_word, row)) and not any(usual))

    def heading(cell: str) -> bool:
        return len(cell) > 1 and bool(
            LABEL_HEADINGS.fullmatch(cell) or NAME_HEADINGS.fullmatch(cell)
        )

    leading = list(takewhile(doubtful, rows[:-1][:MOST_ABOVE]))
    marked = [at + 1 for at, row in enumerate(leading) if misplaced(row) or any(map(heading, row))]
    if _numbers_the_columns(
        rows[len(leading) :], None if surplus is None else surplus - len(leading)
    ):
        return len(leading) + 1
    if surplus is not None and max(marked, default=0) <= surplus <= len(leading):
        return surplus
    return max(marked, default=min(1, len(leading)))


def _numbers_the_columns(rows: Rows, surplus: int | None) -> bool:
    """Whether the first row is 0, 1, 2, ...: the headings that pandas gives by default."""
    cells, indexed = list(filter(None, rows[0])), not rows[0][0]
    if len(rows) < 2 or cells != list(map(str, range(len(cells)))):
        return False
    fractions = not all(cell.lstrip("-").isdigit() for cell in filter(None, rows[1]))
    return (indexed and bool(rows[1][0])) or (len(cells) > 1 and (fractions or surplus == 1))
