"""A CSV file of numbers or words, as a spreadsheet, pandas or numpy.savetxt saves it."""

import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from estimand.data.cells import (
    NUMBER,
    THOUSANDS,
    Rows,
    is_word,
    must_be_table,
    split_cells,
    squared,
    table_text,
)
from estimand.data.headers import MOST_ABOVE, rows_above, units_row
from estimand.errors import InputError

HEAD_ROWS = 400
SUMMARIES = ("total", "totals", "sum", "mean", "average")
NO_SEPARATOR = "\x1f"


def read_spreadsheet(path: Path, count: int | None) -> Any:
    """A data frame, with "" for a missing heading. `count` is how many rows are expected.

    Blank rows are dropped, unless they make up that count: then they are missing values.
    """
    import pandas as pd  # Slow to import.

    text = table_text(path)
    with must_be_table(path, pd.errors.ParserError):
        separator = _separator(text)
        head = _head(text, separator)
        filled = [at for at, row in enumerate(head) if any(row)]
        if not filled:
            raise InputError(f"{path} is empty. Give a row for each image.")
        rows = [head[at] for at in filled]
        surplus = None if count is None else _surplus(path, text, rows, count)
        units = units_row(rows, surplus, gaps=count is not None)
        above = units or rows_above(rows, surplus)
        fractions = (cell for cell in rows[-1] if re.fullmatch(r"-?\d+,\d+", cell))
        commas = separator != "," and not all(map(THOUSANDS.fullmatch, fractions))
        frame = pd.read_csv(
            io.StringIO(text),
            sep=r"\s+" if separator == " " else separator,
            names=range(len(head[0])),
            skiprows=filled[units or above - 1] + 1 if above else 0,
            skip_blank_lines=False,
            skipinitialspace=True,
            decimal="," if commas else ".",
            keep_default_na=False,
            na_values=[""],
            low_memory=False,
        )
    frame.columns = _headings(frame, rows[above - 1] if above else [])
    return _data_rows(frame, count).loc[:, frame.notna().any().to_numpy()]


def _surplus(path: Path, text: str, rows: Rows, count: int) -> int | None:
    """How many more filled rows there are than `count`. None if a gap may offset a heading."""
    filled = sum(1 for _ in re.finditer(r'^[ \t,;|"]*[^\s,;|"]', text, re.MULTILINE))
    if filled != count or text.rstrip("\n").count("\n") < filled:
        return filled - count
    if rows[0] == ["0"] and all(row[0].isdigit() for row in rows):
        raise InputError(
            f"{path} begins with 0 and has an empty row, so that 0 may be a heading or a value. "
            "Put the heading 'label' above the values."
        )
    return None


def _headings(frame: Any, row: list[str]) -> list[str]:
    filled = frame.notna().any()
    if not row or 2 * sum(map(bool, row)) < filled.sum():  # It is a title.
        return [""] * frame.shape[1]
    short = all(row[:-1]) and not row[-1] and filled.iloc[-1]
    return ["", *row[:-1]] if short and frame[0].dropna().is_unique else row  # As R writes them.


def _data_rows(frame: Any, count: int | None) -> Any:
    used = frame.notna().any(axis=1).to_numpy()
    if used.sum() > 2 and frame.shape[1] > 1:
        firsts = frame.iloc[:, 0][used].astype(str).str.lower()
        if firsts.iloc[-1] in SUMMARIES and (firsts == firsts.iloc[-1]).sum() == 1:
            frame, used = frame[: firsts.index[-1]], used[: firsts.index[-1]]
    gaps = count and used.sum() < count <= len(frame) and not used[count:].any()
    return (
        frame[:count]
        if count and gaps and (len(frame) == count or used[count - 1])
        else frame[used]
    )


def _separator(text: str) -> str:
    lines = [line for line in text[: 1 << 20].splitlines()[:HEAD_ROWS] if line.strip()]
    later = [re.sub(r'"[^"]*"', "x", line) for line in lines[len(lines) // 2 :]]
    for separator in "\t;|,":
        if 2 * sum(separator in line for line in later) > len(later):
            # One heading above cells such as 0,25 is one column with decimal commas.
            single = separator == "," and "," not in lines[0] and all(map(NUMBER.fullmatch, later))
            return NO_SEPARATOR if single and not any(map(is_word, lines[1:])) else separator
    cells = [line.split() for line in later]
    spaced = any(len(row) > 1 for row in cells) and not any(is_word(x) for r in cells for x in r)
    return " " if spaced else NO_SEPARATOR


def _head(text: str, separator: str) -> Rows:
    if separator == " ":
        lines: Iterator[list[str]] = (line.lstrip("# ").split() for line in io.StringIO(text))
    else:
        lines = split_cells(text, separator)
    rows = squared(islice(lines, HEAD_ROWS))
    for row in filter(None, rows[:MOST_ABOVE]):
        row[0] = row[0].removeprefix("# ")
    return rows
