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
MISSING = {"", "na", "nan", "n/a", "#n/a", "null", "none", "?", "-", "<na>"}  # Among numbers.
NUMBER = re.compile(
    r"[$€£]?[-+\u2212]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|inf) ?[%€]?", re.IGNORECASE
)
THOUSANDS = re.compile(r"-?[1-9]\d{0,2}([.,]\d{3})+")
SUMMARIES = ("total", "totals", "sum", "mean", "average")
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
        rows = [head[at] for at in filled]
        above = _rows_above(rows, None if count is None else _surplus(path, text, rows, count))
        fractions = (cell for cell in rows[-1] if re.fullmatch(r"-?\d+,\d+", cell))
        commas = separator != "," and not all(map(THOUSANDS.fullmatch, fractions))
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
        reason = str(error).strip()
        raise InputError(f"{path} is not a table ({reason}). Save it as CSV.") from error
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


def as_number(cell: str) -> float:
    plain = cell.strip("$€£% ").replace(",", ".").replace("\u2212", "-")
    return float(plain) if NUMBER.fullmatch(cell) else float("nan")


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

    # In a column whose words all recur, one that does not stands out.
    settled = [
        0 < sum(n == 1 for n in seen.values()) <= 2 + len(rows) // 50 < len(rows) / 2
        for seen in counts
    ]

    def surely(row: list[str]) -> bool:
        cells = list(zip(row, numeric, counts, strict=True))
        words = sum(_is_word(cell) for cell, number, _ in cells if number)
        numbers = sum(bool(NUMBER.fullmatch(cell)) for cell, number, _ in cells if number)
        known = any(_is_heading(cell) and seen[cell] == 1 for cell, _, seen in cells)
        return known or words > numbers

    def doubtful(row: list[str]) -> bool:
        usual = (
            NUMBER.fullmatch(cell) if number else cell and seen[cell] > 1
            for cell, number, seen in zip(row, numeric, counts, strict=True)
        )
        return surely(row) or (any(map(_is_word, row)) and not any(usual))

    leading = list(takewhile(doubtful, rows[:-1][:MOST_ABOVE]))
    least = max((at + 1 for at, row in enumerate(leading) if surely(row)), default=0)
    if leading and any(own and not number for own, number in zip(settled, numeric, strict=True)):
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
