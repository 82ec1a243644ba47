"""Tables of codes, labels or factors, from a file or from memory, with their rows matched."""

import os
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from estimand.data.cells import MISSING, NUMBER, THOUSANDS, as_number
from estimand.data.files import File, list_files
from estimand.data.folders import words_of
from estimand.data.headers import COUNTER_HEADINGS, ID_HEADINGS, NAME_HEADINGS, is_label_heading
from estimand.data.images import Images
from estimand.data.labels import is_one_hot, tidy_labels
from estimand.data.load import as_array, existing, unnamed
from estimand.data.names import NameIndex
from estimand.data.row_keys import Keys, matching_rows
from estimand.data.spreadsheets import read_spreadsheet
from estimand.data.stacks import Stack, is_idx, open_stack
from estimand.errors import InputError

TableSource: TypeAlias = str | os.PathLike[str] | ArrayLike | Mapping[str, ArrayLike]
Columns: TypeAlias = dict[str, np.ndarray]  # Floats with NaN for a gap, or text with "".
MAX_COLUMNS = 64
NOT_READ = (".xlsx", ".xls", ".ods", ".pt", ".pkl", ".parquet")
NOT_KNOWN = {"N/A", "n/a", "#N/A", "nan", "NaN", "<NA>"}  # Among words.
# In an archive, the first of these words to name an array picks it.
ARRAY_WORDS = {
    "codes": ("codes", "code", "z", "embeddings", "features", "mu", "means", "latents", "x"),
    "labels": ("labels", "label", "y", "targets", "target", "classes", "class"),
    "factors": ("factors", "factor", "classes", "values", "attributes", "y"),
}


@dataclass(frozen=True)
class Codes:
    """`keys` and `labels` are what a table may hold beside the codes."""

    values: np.ndarray
    keys: Keys = field(default_factory=Keys)
    labels: Columns = field(default_factory=dict)
    headings: list[str] | None = None
    notes: list[str] = field(default_factory=list)


def read_codes(source: TableSource) -> Codes:
    found, keys, notes = _open(source, "codes", None)
    if isinstance(found, np.ndarray):
        return Codes(found[:, None] if found.ndim == 1 else found)
    stems = {heading: re.sub(r"\d+", "", heading) for heading in found}
    usual = Counter(stems[k] for k, cells in found.items() if _has_fractions(cells)).most_common(1)
    columns, labels = {}, {}
    for heading, cells in found.items():
        whole = (
            cells.dtype.kind != "U" and usual and not _has_fractions(cells) and np.ptp(cells) != 0
        )
        if is_label_heading(heading):
            labels[heading] = cells
        elif cells.dtype.kind == "U" or (whole and stems[heading] != usual[0][0]):
            _refuse_a_stray_word(heading, cells)
            labels[heading] = cells
            notes.append(f"The column {heading!r} was taken for a label, and not for a code.")
        else:
            columns[heading] = cells
            notes += [f"The code {heading!r} is whole numbers. Is it a label?"] * bool(whole)
    if not columns:
        raise InputError("The table of codes has no column of numbers. Give one for each latent.")
    return Codes(np.stack(list(columns.values()), axis=1), keys, labels, list(columns), notes)


def read_columns(
    source: TableSource, role: str, count: int, keys: Keys, rows_of: str
) -> tuple[Columns, list[str]]:
    """The "labels" or "factors" of the `count` rows that have these `keys`, and notes."""
    found, own, notes = _open(source, role, count)
    if isinstance(found, np.ndarray):
        found = _split_up(found, role)
    for heading, cells in list(found.items()):  # Names are known by matching, under any heading.
        distinct = cells.dtype.kind == "U" and len(found) > 1 and len(set(cells)) == len(cells)
        if distinct and any(NameIndex(names).overlap(cells.tolist()) > 0.5 for names in keys.names):
            own = own._replace(names=[found.pop(heading).tolist(), *own.names])
    if not 1 <= len(found) <= MAX_COLUMNS:
        raise InputError(
            f"The {role} must have 1 to {MAX_COLUMNS} columns, and have {len(found):,}. "
            "Give a row for each image, and a column for each thing known of it."
        )
    if matched := matching_rows(own, keys, role):
        filled = {k: np.append(x, "" if x.dtype.kind == "U" else np.nan) for k, x in found.items()}
        return {name: cells[matched[0]] for name, cells in filled.items()}, notes + matched[1]
    if (length := len(next(iter(found.values())))) != count:
        raise InputError(
            f"There are {length:,} rows of {role} for {count:,} {rows_of}. Give one for each, in "
            "the same order, under a heading such as 'label'. Leave an unknown value empty."
        )
    return found, notes


def with_factors(images: Images, source: TableSource | None) -> Images:
    if source is None:
        return images
    keys = Keys([] if unnamed(images.names) else [images.names])
    factors, notes = read_columns(source, "factors", len(images), keys, "images")
    return replace(images, factors=factors).noting(*notes)


def column_of(values: ArrayLike, *, typed: bool = True) -> np.ndarray:
    """Floats or text. Only where a user `typed` the numbers may a point mark thousands."""
    cells = np.asarray(values)
    if cells.dtype.kind in "biuf":
        return cells.astype(float)
    text = list(map(_unguarded, tidy_labels(cells).astype(str).tolist()))
    distinct = set(text)
    if all(NUMBER.fullmatch(x) or THOUSANDS.fullmatch(x) or x.lower() in MISSING for x in distinct):
        marked = [cell for cell in distinct if typed and re.search(r"[.,]", cell)]
        if marked and all(map(THOUSANDS.fullmatch, marked)) and any(map(str.isdigit, distinct)):
            raise InputError(
                f"{min(marked)!r} could be thousands or a fraction. Save the numbers without "
                "thousands separators, or with a decimal point."
            )
        return np.array([as_number(cell) for cell in text])
    abbreviations = all(len(cell) <= 3 and cell == cell.upper() for cell in distinct)
    unknown = NOT_KNOWN if abbreviations else NOT_KNOWN | {"NA"}  # NA may be North America.
    return np.array(["" if cell in unknown else cell for cell in text])


def _unguarded(cell: object) -> str:
    """Without the apostrophe that stops a spreadsheet from running it."""
    return re.sub(r"^'(?=[=+@-])", "", str(cell).strip())


def _has_fractions(cells: np.ndarray) -> bool:
    return cells.dtype.kind == "f" and bool((np.abs(np.modf(cells)[0]) > 0).any())


def _refuse_a_stray_word(heading: str, cells: np.ndarray) -> None:
    words = [x for x in cells.tolist() if isinstance(x, str) and not NUMBER.fullmatch(x)]
    if 0 < len(words) < len(cells) / 2:
        raise InputError(
            f"Codes must be numbers, but the column {heading[:60]!r} holds {words[0][:60]!r}. "
            "Mend that cell, or give the column the heading 'label' or 'name'."
        )


def _open(
    source: Any, role: str, count: int | None
) -> tuple[np.ndarray | Columns, Keys, list[str]]:
    if isinstance(source, str | os.PathLike):
        path = existing(source, f"a .npy, .npz or CSV file of {role}")
        if path.is_dir() or path.suffix.lower() in NOT_READ:
            raise InputError(f"The {role} must be a .npy, .npz or CSV file; got {path}. Save one.")
        if path.suffix.lower() in (".npy", ".npz", ".gz") or is_idx(File.at(path)):
            with list_files(path) as files:
                source = _choose(list(map(open_stack, files)), role, count)
        else:
            return _named_columns(list(read_spreadsheet(path, count).items()), role)
    if hasattr(source, "to_frame"):
        source = source.to_frame(source.name or "")
    if hasattr(source, "columns") and (source.index.name or source.index.dtype.kind == "O"):
        source = source.reset_index()
    if hasattr(source, "items"):
        return _named_columns(list(source.items()), role)
    if (array := as_array(source)).dtype.names:
        return _named_columns([(name, array[name]) for name in array.dtype.names], role)
    return array, Keys(), []


def _choose(stacks: list[Stack], role: str, count: int | None) -> Any:
    """One array, or for an archive of single columns all of those."""
    tables = [stack for stack in stacks if len(stack.shape) in (1, 2)]
    named = ([s for s in tables if word in words_of(s.name)] for word in ARRAY_WORDS[role])
    wide = [stack for stack in tables if len(stack.shape) == 2]
    for chosen in (stacks, *named, tables, wide if role == "codes" else []):
        fitting = [stack for stack in chosen if stack.shape[:1] == (count,)]
        if len(chosen) == 1 or (len(fitting) == 1 and chosen is not stacks):
            return (fitting or chosen)[0].read()
    if columns := [stack for stack in tables if stack.shape == (count,)]:
        return {stack.name.removesuffix(".npy"): stack.read() for stack in columns}
    listed = ", ".join(f"{stack.name} {stack.shape}" for stack in stacks[:8]) or "nothing"
    raise InputError(f"Wanted one array of {role}, and found {listed}. Name it '{role}'.")


def _split_up(array: np.ndarray, role: str) -> Columns:
    if array.ndim not in (1, 2):
        raise InputError(f"The {role} must have shape (n,) or (n, columns); got {array.shape}.")
    if role == "labels" and array.ndim == 2 and array.shape[1] > 1 and is_one_hot(array):
        array = array.argmax(axis=1)
    if array.ndim == 1:
        return {role[:-1]: column_of(array)}
    return {f"{role[:-1]} {at}": column_of(x) for at, x in enumerate(array.T[: 100 * MAX_COLUMNS])}


def _named_columns(pairs: list[tuple[Any, Any]], role: str) -> tuple[Columns, Keys, list[str]]:
    """The columns, apart from those that only say which row is which, and notes."""
    if len({np.shape(cells) for _, cells in pairs}) > 1 or any(np.ndim(x) != 1 for _, x in pairs):
        shapes = ", ".join(f"{heading} {np.shape(cells)}" for heading, cells in pairs[:8])
        raise InputError(f"Each column of {role} must have one value for each row; got {shapes}.")
    columns: Columns = {}
    keys, notes = Keys(), []
    for at, (heading, cells) in enumerate(pairs):
        heading, column = " ".join(str(heading).split()), column_of(cells)
        text = list(map(_unguarded, cells)) if column.dtype.kind == "U" else []
        if len(pairs) > 1 and (more := keys.adding(heading, column, text, at == 0)) is not keys:
            keys, usual = more, (NAME_HEADINGS, ID_HEADINGS, COUNTER_HEADINGS)
            if not any(pattern.fullmatch(heading) for pattern in usual):
                notes.append(f"The column {heading!r} of the {role} was taken to name the rows.")
            continue
        heading = heading or ("z" if role == "codes" else f"{role[:-1]} ") + str(len(columns))
        columns[f"{heading} ({at + 1})" if heading in columns else heading] = column
    return columns, keys, notes
