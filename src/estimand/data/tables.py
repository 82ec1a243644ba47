"""Tables of codes, labels or factors, from a file or from memory, with their rows matched."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from estimand.data.files import File, list_files
from estimand.data.folders import words_of
from estimand.data.images import Images
from estimand.data.label_tables import LABEL_HEADINGS, NAME_HEADINGS, NameIndex
from estimand.data.labels import is_one_hot, tidy_labels
from estimand.data.load import as_array, existing, unnamed
from estimand.data.spreadsheets import MISSING, NUMBER, read_spreadsheet
from estimand.data.stacks import Stack, is_idx, open_stack
from estimand.errors import InputError

TableSource: TypeAlias = str | os.PathLike[str] | ArrayLike | Mapping[str, ArrayLike]
Columns: TypeAlias = dict[str, np.ndarray]  # Floats with NaN for a gap, or text with "".
MAX_COLUMNS = 64
ROW_HEADINGS = re.compile(
    r"index|idx|row|unnamed: 0|(sample|row|item)[ _-]?(id|name)", re.IGNORECASE
)
# In an archive, the first of these words to name an array picks it.
ARRAY_WORDS = {
    "codes": ("codes", "code", "z", "embeddings", "features", "mu", "means", "latents", "x"),
    "labels": ("labels", "label", "y", "targets", "target", "classes", "class"),
    "factors": ("factors", "factor", "classes", "values", "attributes", "y"),
}


@dataclass(frozen=True)
class Codes:
    """`names` and `labels` are those that a CSV file may hold beside the codes."""

    values: np.ndarray
    names: list[str] | None = None
    labels: Columns = field(default_factory=dict)
    headings: list[str] | None = None


def read_codes(source: TableSource) -> Codes:
    found, names = _open(source, "codes", None)
    if isinstance(found, np.ndarray):
        return Codes(found[:, None] if found.ndim == 1 else found)
    labels = {k: v for k, v in found.items() if len(k) > 1 and LABEL_HEADINGS.fullmatch(k)}
    columns = {k: v for k, v in found.items() if k not in labels}
    for heading, cells in columns.items():
        if cells.dtype.kind == "U":
            word = next((x for x in cells.tolist() if x and not NUMBER.fullmatch(x)), "")
            raise InputError(
                f"Codes must be numbers, but the column {heading[:60]!r} holds {word[:60]!r}. "
                "Mend that cell, or give the column the heading 'label' or 'name'."
            )
    if not columns:
        raise InputError("The table of codes has no column of numbers. Give one for each latent.")
    codes = Codes(np.stack(list(columns.values()), axis=1), names, labels)
    return replace(codes, headings=list(columns))


def read_columns(
    source: TableSource, role: str, count: int, names: Sequence[str] | None, rows_of: str
) -> tuple[Columns, list[str]]:
    """The "labels" or "factors" of `count` rows, and notes. Where both have names, those match."""
    found, own = _open(source, role, count)
    if isinstance(found, np.ndarray):
        found = _split_up(found, role)
    if not 1 <= len(found) <= MAX_COLUMNS:
        raise InputError(
            f"The {role} must have 1 to {MAX_COLUMNS} columns, and have {len(found):,}. "
            "Give a row for each image, and a column for each thing known of it."
        )
    if own is not None and names is not None and own != list(names):
        return _by_name(found, own, names, role)
    if (length := len(next(iter(found.values())))) != count:
        raise InputError(
            f"There are {length:,} rows of {role} for {count:,} {rows_of}. Give one for each, in "
            "the same order, with an empty cell where a value is unknown."
        )
    if own is not None and names is None and _is_shuffled_count(own):
        raise InputError(
            f"The {role} number their rows out of order, but the {rows_of} have no numbers to "
            "match. Sort the rows by that number, or delete its column."
        )
    return found, []


def with_factors(images: Images, source: TableSource | None) -> Images:
    if source is None:
        return images
    names = None if unnamed(images.names) else images.names
    factors, notes = read_columns(source, "factors", len(images), names, "images")
    return replace(images, factors=factors).noting(*notes)


def column_of(values: ArrayLike) -> np.ndarray:
    cells = np.asarray(values)
    if cells.dtype.kind in "biuf":
        return cells.astype(float)
    text = [re.sub(r"^'(?=[=+@-])|^<NA>$", "", x) for x in tidy_labels(cells).astype(str).tolist()]
    if all(NUMBER.fullmatch(cell) or cell.lower() in MISSING for cell in set(text)):
        return np.array(
            [x.replace(",", ".") if NUMBER.fullmatch(x) else "nan" for x in text], float
        )
    return np.array(text)


def _open(
    source: Any, role: str, count: int | None
) -> tuple[np.ndarray | Columns, list[str] | None]:
    if isinstance(source, str | os.PathLike):
        path = existing(source, f"a .npy, .npz or CSV file of {role}")
        if path.is_dir() or path.suffix.lower() in (
            ".xlsx",
            ".xls",
            ".ods",
            ".pt",
            ".pkl",
            ".parquet",
        ):
            raise InputError(f"The {role} must be a .npy, .npz or CSV file; got {path}. Save one.")
        if path.suffix.lower() in (".npy", ".npz", ".gz") or is_idx(File.at(path)):
            with list_files(path) as files:
                source = _choose(list(map(open_stack, files)), role, count)
        else:
            source = read_spreadsheet(path, count)
    if hasattr(source, "to_frame"):
        source = source.to_frame(source.name or "")
    if hasattr(source, "items"):
        return _named_columns(list(source.items()), role)
    if (array := as_array(source)).dtype.names:
        return _named_columns([(name, array[name]) for name in array.dtype.names], role)
    return array, None


def _choose(stacks: list[Stack], role: str, count: int | None) -> Any:
    """One array, or for an archive of single columns all of those."""
    tables = [stack for stack in stacks if len(stack.shape) in (1, 2)]
    named = ([s for s in tables if word in words_of(s.name)] for word in ARRAY_WORDS[role])
    wide = [stack for stack in tables if len(stack.shape) == 2]
    for chosen in (stacks, *named, tables, wide if role == "codes" else []):
        fitting = [stack for stack in chosen if stack.shape[:1] == (count,)]
        if len(chosen) == 1 or (len(fitting) == 1 and chosen is not stacks):
            only = (fitting or chosen)[0]
            return only.read() if only.shape else np.empty(())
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


def _named_columns(pairs: list[tuple[Any, Any]], role: str) -> tuple[Columns, list[str] | None]:
    """The columns, less any that only say which row is which. The best of those are the names."""
    if len({np.shape(cells) for _, cells in pairs}) > 1 or any(np.ndim(x) != 1 for _, x in pairs):
        shapes = ", ".join(f"{heading} {np.shape(cells)}" for heading, cells in pairs[:8])
        raise InputError(f"Each column of {role} must have one value for each row; got {shapes}.")
    columns: Columns = {}
    names = None
    for at, (heading, cells) in enumerate(pairs):
        heading, column = " ".join(str(heading).split()), column_of(cells)
        if len(pairs) > 1 and _identifies(heading, column, at == 0):
            if column.dtype.kind == "U":
                names = [re.sub(r"^'(?=[=+@-])", "", str(cell).strip()) for cell in cells]
            names = names or [f"{cell:.0f}" for cell in column]
            continue
        heading = heading or ("z" if role == "codes" else f"{role[:-1]} ") + str(len(columns))
        columns[f"{heading} ({at + 1})" if heading in columns else heading] = column
    return columns, names


def _identifies(heading: str, column: np.ndarray, first: bool) -> bool:
    headed = bool(heading and NAME_HEADINGS.fullmatch(heading)) or ROW_HEADINGS.fullmatch(heading)
    if column.dtype.kind == "U":
        files = all(re.search(r"\.[a-zA-Z]{3,4}$", cell) for cell in column[:20])
        distinct = len(np.unique(column)) > 0.9 * len(column) and "" not in column
        return distinct and bool(headed or first or files)
    if not (column == np.rint(column)).all() or len(np.unique(column)) < len(column):
        return False
    return bool(headed) or (first and (not heading or np.ptp(column) == len(column) - 1))


def _is_shuffled_count(names: list[str]) -> bool:
    counts = ([str(first + at) for at in range(len(names))] for first in (0, 1))
    return any(names != count and set(names) == set(count) for count in counts)


def _by_name(
    columns: Columns, own: list[str], names: Sequence[str], role: str
) -> tuple[Columns, list[str]]:
    index, rows = NameIndex(names), np.full(len(names), -1)
    # Two ways of counting the same rows, as from 0 and from 1, would match each to its neighbour.
    if len(own) == len(names) and all(map(str.isdigit, (*own, *names))) and set(own) != set(names):
        raise InputError(
            f"The {role} number their rows from {min(map(int, own))}, with other numbers than "
            f"the rows they describe, from {min(map(int, names))}. Delete that column."
        )
    for row, cell in enumerate(own):
        found = index.find(cell)
        if len(found) > 1 or (found and rows[found[0]] >= 0):
            raise InputError(
                f"{cell!r} in the {role} does not pick out one image. Write each name once, with "
                "its folder."
            )
        rows[found] = row
    if (missing := rows < 0).all():
        raise InputError(
            f"No name in the {role}, such as {own[0]!r}, is among the images' names, such as "
            f"{names[0]!r}. Use the same names, or delete that column to match the rows in order."
        )
    gaps = {name: "" if cells.dtype.kind == "U" else np.nan for name, cells in columns.items()}
    matched = {name: np.append(cells, gaps[name])[rows] for name, cells in columns.items()}
    note = (
        f"{missing.sum():,} images, such as {names[int(missing.argmax())]}, have no row of {role}."
    )
    return matched, [note] * bool(missing.any())
