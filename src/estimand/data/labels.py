"""Labels, from wherever they come, as integers or as text."""

import re

import numpy as np

from estimand.errors import InputError


def is_one_hot(values: np.ndarray) -> bool:
    numeric = values.ndim == 2 and values.dtype.kind in "biuf"
    return numeric and bool(np.isin(values, (0, 1)).all() and (values.sum(axis=1) == 1).all())


def tidy_labels(values: np.ndarray) -> np.ndarray:
    """Integers if every label is a whole number. Otherwise text, with "" for a missing one."""
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    elif is_one_hot(values):
        values = values.argmax(axis=1)
    if values.ndim != 1:
        raise InputError(
            f"Labels must be one value (or one one-hot row) for each image, but have shape "
            f"{values.shape}. Pick the column to use."
        )
    if values.dtype.kind in "biu":
        return values.astype(np.int64)
    text = [_as_text(value) for value in values.tolist()]
    # "007" stays text: as a number it would be merged with "7".
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", label) for label in set(text)):
        return np.array(text).astype(np.int64)
    return np.array(text)


def _as_text(value: object) -> str:
    if value is None or (isinstance(value, float) and np.isnan(value)):
        return ""
    text = value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
    return re.sub(r"^(-?\d+)[.,]0{1,2}$", r"\1", text.strip())  # A spreadsheet's 3.0 or 3,00
