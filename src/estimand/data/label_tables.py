"""Labels from a CSV file, as a spreadsheet saves it.

The file's form is worked out from what it says. The separator and the column of names are those
that name the most images, so titles, blank rows, a header or none, and the order of rows and
columns make no difference.
"""

from collections.abc import Sequence
from pathlib import Path

from estimand.data.cells import Rows, must_be_table, split_cells, squared, table_text
from estimand.data.headers import (
    LABEL_HEADINGS,
    MOST_ABOVE,
    NAME_HEADINGS,
    rows_above_labels,
    units_row,
)
from estimand.data.names import NameIndex, row_numbers
from estimand.errors import InputError

SEPARATORS = ",;\t|"


def labels_by_name(path: Path, names: Sequence[str]) -> tuple[list[str], list[str]]:
    """The label of each named image ("" if the table has none), and notes on what did not match."""
    index = NameIndex(names)
    readings = [(rows, column) for rows in _readings(path) for column in range(len(rows[0]))]
    rows, column = max(readings, key=lambda reading: _fitness_as_names(index, *reading))
    listed = [(row, at) for row in rows if (at := index.place(row[column], path)) >= 0]
    if not listed:
        raise InputError(
            f"{path} must have a column of file names, such as {names[0]!r}, but none of its cells "
            f"names an image. It begins with {', '.join(rows[0])[:80]!r}."
        )
    first = rows.index(listed[0][0])
    above = rows[:first]
    if units_row(rows[: 4 * MOST_ABOVE], None, gaps=False) == first - 1:
        above.pop()
    label_column = _label_column(path, above, [row for row, _ in listed], {column})
    labels: dict[int, str] = {}
    for row, at in listed:
        if labels.setdefault(at, row[label_column]) != row[label_column]:
            raise InputError(
                f"{path} labels {names[at]} as both {labels[at]!r} and {row[label_column]!r}. "
                "Keep one row for each image."
            )
    notes = index.notes_on_missing(labels, path.name)
    strays = [r[column] for r in rows[first:] if r[label_column] and not index.find(r[column])]
    if strays:
        notes.append(f"{len(strays):,} rows of {path.name}, such as {strays[0]!r}, name no image.")
    return [labels.get(position, "") for position in range(len(names))], notes


def labels_in_order(path: Path, count: int) -> list[str]:
    """Labels for images that have no file names: a row for each, in the images' order."""
    rows = max(_readings(path), key=lambda rows: sum(sum(map(bool, row)) > 1 for row in rows))
    if len(rows) > count and (units := units_row(rows, len(rows) - count, gaps=True)):
        del rows[units]
    start = rows_above_labels(rows, count)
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


def _readings(path: Path) -> list[Rows]:
    """The table under each separator that it holds, without blank rows."""
    text = table_text(path)
    separators = [separator for separator in SEPARATORS if separator in text] or ","
    with must_be_table(path):
        tables = [list(filter(any, squared(split_cells(text, own)))) for own in separators]
    if not any(tables):
        raise InputError(f"{path} is empty. Give a row of file name and label for each image.")
    return list(filter(None, tables))


def _fitness_as_names(index: NameIndex, rows: Rows, column: int) -> tuple[int, ...]:
    """Higher for a likelier column of names. Bare numbers may be labels, or row numbers."""
    cells = [row[column] for row in rows]
    found = list(filter(index.find, dict.fromkeys(cells)))
    headings = filter(None, cells[:MOST_ABOVE])
    headed = bool(found) and any(map(NAME_HEADINGS.fullmatch, headings))
    counts_up = found in row_numbers(len(found))
    return sum(not cell.isdigit() for cell in found), headed, len(found), not counts_up, -column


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
