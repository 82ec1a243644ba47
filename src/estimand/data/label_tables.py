"""Labels from a CSV file, as a spreadsheet saves it.

The file's form is worked out from what it says. The separator and the column of names are those
that name the most images, so titles, blank rows, a header or none, and the order of rows and
columns make no difference.
"""

import csv
import io
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from bs4 import UnicodeDammit

from estimand.errors import InputError

SEPARATORS = ",;\t|"
LABEL_HEADINGS = re.compile(r"(label|class|category|target|y)(s|es)?([ _-]?name)?", re.IGNORECASE)
NAME_HEADINGS = re.compile(r"(file|image|img|photo)?[ _-]?(name|id|path|file)?", re.IGNORECASE)
MAX_BYTES = 1 << 30
Rows = list[list[str]]


def labels_by_name(path: Path, names: Sequence[str]) -> tuple[list[str], list[str]]:
    """The label of each named image ("" if the table has none), and notes on what did not match."""
    index = NameIndex(names)
    readings = [(rows, column) for rows in _readings(path) for column in range(len(rows[0]))]
    rows, column = max(readings, key=lambda reading: index.score(*reading))
    listed = [(row, found) for row in rows if (found := index.find(row[column]))]
    if not listed:
        raise InputError(
            f"{path} must have a column of file names, such as {names[0]!r}, but none of its cells "
            f"names an image. It begins with {', '.join(rows[0])[:80]!r}."
        )
    first = rows.index(listed[0][0])
    label_column = _label_column(path, rows[:first], [row for row, _ in listed], {column})
    labels: dict[int, str] = {}
    for row, found in listed:
        if len(found) > 1:
            raise InputError(
                f"{row[column]!r} in {path} could be {names[found[0]]} or {names[found[1]]}. "
                "Write each name with its folder."
            )
        if labels.setdefault(found[0], row[label_column]) != row[label_column]:
            raise InputError(
                f"{path} labels {names[found[0]]} as both {labels[found[0]]!r} and "
                f"{row[label_column]!r}. Keep one row for each image."
            )
    notes = []
    if missing := [name for position, name in enumerate(names) if position not in labels]:
        notes.append(f"{len(missing):,} images, such as {missing[0]}, have no row in {path.name}.")
    strays = [r[column] for r in rows[first:] if r[label_column] and not index.find(r[column])]
    if strays:
        notes.append(f"{len(strays):,} rows of {path.name}, such as {strays[0]!r}, name no image.")
    return [labels.get(position, "") for position in range(len(names))], notes


def labels_in_order(path: Path, count: int) -> list[str]:
    """Labels for images that have no file names: a row for each, in the images' order."""
    rows = max(_readings(path), key=lambda rows: sum(sum(map(bool, row)) > 1 for row in rows))
    start = _header_length(rows, count)
    if len(rows) - start != count:
        raise InputError(
            f"{path} holds {len(rows) - start:,} labels, but there are {count:,} images. "
            "Give one row for each image, under the heading 'label'."
        )
    body = rows[start:]
    counting = row_numbers(count)
    columns = [[row[column] for row in body] for column in range(len(rows[0]))]
    numbering = {column for column, cells in enumerate(columns) if cells in counting}
    for cells in columns[:-1]:
        if cells not in counting and any(set(cells) == set(order) for order in counting):
            raise InputError(
                f"{path} numbers its rows out of order, but labels for an array are taken in the "
                "order of the rows. Sort the rows by that number."
            )
    headings = (cell for row in rows[:start] for cell in row)
    if len(columns) == 1 and (not start or any(map(LABEL_HEADINGS.fullmatch, headings))):
        return columns[0]
    return columns[_label_column(path, rows[:start], body, numbering)]


def _header_length(rows: Rows, count: int) -> int:
    for at, row in enumerate(rows[:20]):
        known = [cell for cell in row if LABEL_HEADINGS.fullmatch(cell)]
        if known and (len(rows) != count or len(known[0]) > 1):  # Y may be a class.
            return at + 1
    # Any other heading is known as a word above numbers, or as one unrepeated row too many.
    first, *rest = (row[-1] for row in rows)
    above_numbers = bool(rest) and all(map(str.isdigit, rest))
    surplus = len(rows) == count + 1 and first not in rest
    return int(any(map(str.isalpha, first[:1])) and (above_numbers or surplus))


def table_text(path: Path) -> str:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of 1 GiB for a table. Use a .npy file.")
    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup
    return re.sub(r"\Asep=.\s*\n", "", re.sub(r"\r\n?", "\n", text or ""))


def _readings(path: Path) -> list[Rows]:
    """The table under each separator that it holds: trimmed, squared off, without blank rows."""
    content = table_text(path)
    readings = []
    for separator in [separator for separator in SEPARATORS if separator in content] or ",":
        cells = csv.reader(
            io.StringIO(content, newline=""), delimiter=separator, skipinitialspace=True
        )
        try:
            rows = [[cell.strip() for cell in row] for row in cells]
        except csv.Error as error:
            raise InputError(f"{path} is not a table ({error}). Save it as CSV again.") from error
        if rows := [row for row in rows if any(row)]:
            width = max(map(len, rows))
            readings.append([row + [""] * (width - len(row)) for row in rows])
    if not readings:
        raise InputError(f"{path} is empty. Give a row of file name and label for each image.")
    return readings


def _label_column(path: Path, above: Rows, body: Rows, taken: set[int]) -> int:
    filled = [c for c in range(len(body[0])) if c not in taken and any(row[c] for row in body)]
    if not filled:
        raise InputError(f"{path} has no labels beside its names or numbers. Add a 'label' column.")
    headed = [c for c in filled if any(LABEL_HEADINGS.fullmatch(row[c]) for row in above)]
    exact = [c for c in headed if any(row[c].lower() == "label" for row in above)]
    untitled = [c for c in filled if above and not above[-1][c]]
    if len(filled) > 1 and headed and any(len(row) > max(headed) + 1 for row in body):
        _refuse_spilled_cells(path, body, [c for c in untitled if c > max(headed)])
    for candidates in (exact, headed, filled, [c for c in filled if c not in untitled]):
        if len(candidates) == 1:
            return candidates[0]
    raise InputError(
        f"{path} must have one column of labels, but has {len(filled)} that could be it. "
        "Put the heading 'label' above the right one."
    )


def _refuse_spilled_cells(path: Path, body: Rows, untitled: list[int]) -> None:
    """A few rows longer than the header mean a separator inside a cell that was not quoted."""
    spilled = [row for row in body if any(row[column] for column in untitled)]
    if 0 < len(spilled) < len(body):
        raise InputError(
            f"The row {spilled[0]} of {path} has more cells than the header. "
            "Put quotes round any cell that holds the separator."
        )


class NameIndex:
    """Finds images by name, with or without folders and suffix, in either case and slash."""

    def __init__(self, names: Sequence[str]) -> None:
        self.exact = {name: [position] for position, name in enumerate(names)}
        self.loose: dict[str, list[int]] = {}
        self.whole: dict[str, list[int]] = {}
        for position, name in enumerate(names):
            parts = _normal(name).split("/")
            self.whole.setdefault("/".join(parts), []).append(position)
            for tail in ("/".join(parts[start:]) for start in range(len(parts))):
                stem = re.sub(r"\.\w+$", "", tail)
                # A spreadsheet takes 0012 for a number, and saves 12.
                for key in {tail, stem, re.sub(r"^0+(?=\d+$)", "", stem)}:
                    self.loose.setdefault(key, []).append(position)

    def find(self, cell: str) -> list[int]:
        """The positions of the images that `cell` could mean."""
        if found := self.exact.get(cell) or self.loose.get(name := _normal(cell)):
            return found
        while "/" in name:  # The table's paths may start further up than the folder given.
            name = name.partition("/")[2]
            if found := self.whole.get(name):
                return found
        return []

    def score(self, rows: Rows, column: int) -> tuple[int, ...]:
        """How well a column serves as the names. Bare numbers may be labels, or row numbers."""
        cells = [row[column] for row in rows]
        found = list(filter(self.find, dict.fromkeys(cells)))
        headed = bool(found) and any(map(NAME_HEADINGS.fullmatch, filter(None, cells[:20])))
        counts_up = found in row_numbers(len(found))
        return sum(not cell.isdigit() for cell in found), headed, len(found), not counts_up, -column


def row_numbers(count: int) -> list[list[str]]:
    return [[str(first + at) for at in range(count)] for first in (0, 1)]


def _normal(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold().replace("\\", "/").removeprefix("./")
