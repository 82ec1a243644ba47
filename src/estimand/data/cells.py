"""A CSV file as text and as rows of cells, and which cells are numbers."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from estimand.errors import InputError

Rows: TypeAlias = list[list[str]]
MAX_BYTES = 1 << 30
FENCE = re.compile(r"^ *```+ *\w* *$\n?", re.MULTILINE)
MISSING = {"", "na", "nan", "n/a", "#n/a", "null", "none", "?", "-", "<na>"}  # Among numbers.
NUMBER = re.compile(
    r"[$€£]?[-+\u2212]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|inf) ?[%€]?", re.IGNORECASE
)
THOUSANDS = re.compile(r"-?[1-9]\d{0,2}([.,]\d{3})+")


def table_text(path: Path) -> str:
    """Without Excel's line that names the separator, or a Markdown fence round the table."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of 1 GiB for a table. Use a .npy file.")
    from bs4 import UnicodeDammit  # Slow to import.

    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup
    text = re.sub(r"\r\n?", "\n", text or "")
    parts = FENCE.split(text) if "```" in text else [text]
    if len(parts) > 3:
        raise InputError(f"{path} holds several Markdown code blocks. Keep only the table.")
    table = max(parts, key=lambda part: part.count("\n")) if len(parts) == 3 else "".join(parts)
    return re.sub(r"\Asep=.\s*\n", "", table)


def split_cells(text: str, separator: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)


def squared(lines: Iterable[list[str]]) -> Rows:
    """With each cell trimmed, and each row as long as the longest."""
    rows = [[cell.strip() for cell in row] for row in lines]
    width = max(map(len, rows), default=0)
    return [row + [""] * (width - len(row)) for row in rows]


@contextmanager
def must_be_table(path: Path, *errors: type[Exception]) -> Iterator[None]:
    """Blame `path` if the csv module cannot parse it, or a parser raises one of `errors`."""
    caught: tuple[type[Exception], ...] = (csv.Error, *errors)
    try:
        yield
    except caught as error:
        reason = str(error).strip()
        raise InputError(f"{path} is not a table ({reason}). Save it as CSV.") from error


def is_word(cell: str) -> bool:
    return not NUMBER.fullmatch(cell) and cell.lower() not in MISSING


def as_number(cell: str) -> float:
    plain = cell.strip("$€£% ").replace(",", ".").replace("\u2212", "-")
    return float(plain) if NUMBER.fullmatch(cell) else float("nan")
