"""Labels, from wherever they come, as integers or as text."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np

from estimand.errors import InputError

WHOLE = re.compile(r"0|-?[1-9][0-9]{0,17}")  # "007" stays text: as a number it would join "7".
NOT_NUMBERS = {"", "NA", "na", "nan", "n/a", "#n/a", "null"}  # Missing, among numeric labels.
MAX_LISTED = 20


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
    raw = [_as_text(value) for value in values.tolist()]
    tidy = _one_spelling(Counter(raw))
    text = np.array([tidy[label] for label in raw])
    return text.astype(np.int64) if all(map(WHOLE.fullmatch, tidy.values())) else text


def place_of(label: object, classes: Sequence[object]) -> int:
    """Where `label` is among `classes`, typed as a number or in any letter case, or else -1."""
    for spell in (str, lambda name: str(name).strip().casefold()):
        if spell(label) in (names := list(map(spell, classes))):
            return names.index(spell(label))
    return -1


def listed(classes: Sequence[object]) -> str:
    return ", ".join(map(str, classes[:MAX_LISTED])) + ", ..." * (len(classes) > MAX_LISTED)


def _as_text(value: object) -> str:
    if value is None or (isinstance(value, float) and np.isnan(value)):
        return ""
    text = value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
    return text.strip()


def _one_spelling(counts: Counter[str]) -> dict[str, str]:
    """Each label's tidy form: whole numbers plainly, and words in their commonest letter case."""
    plain = {label: _plain(label) for label in counts}
    if all(WHOLE.fullmatch(text) or text in NOT_NUMBERS for text in plain.values()):
        return {label: "" if text in NOT_NUMBERS else text for label, text in plain.items()}
    spelling: dict[str, str] = {}
    for label, _ in counts.most_common():
        spelling.setdefault(plain[label], plain[label] if WHOLE.fullmatch(plain[label]) else label)
    return {label: spelling[text] for label, text in plain.items()}


def _plain(label: str) -> str:
    text = unicodedata.normalize("NFKC", label)
    # 3.0, a spreadsheet's 3,00 and numpy.savetxt's 3.000e+00. But 1.000 may be a thousand.
    written_out = re.fullmatch(r"-?[0-9]{1,17}([.,](0|00|0{4,})|(\.[0-9]+)?[eE]\+[01][0-9])", text)
    if written_out and (number := float(text.replace(",", "."))).is_integer():
        return str(int(number))
    return text.casefold() if len(text) > 2 else text  # In a set of letters, A is not a.
