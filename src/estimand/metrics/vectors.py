"""What every sample metric asks of its two arrays of features."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import ThreadpoolController

from estimand.data.images import blocks
from estimand.data.labels import tidy_labels
from estimand.errors import InputError
from estimand.parallel import in_threads

Item = TypeVar("Item")
Result = TypeVar("Result")
MAX_ROWS, MAX_WIDTH, MAX_VALUE = 500_000, 16_384, 1e18


def check_shape(name: str, shape: tuple[int, ...], least: int = 2) -> None:
    if len(shape) != 2 or shape[0] < least or not shape[1]:
        raise InputError(
            f"The {name} features must have shape (n, width), with n of {least} or more; "
            f"got {shape}. Give a row for each image, and hundreds of rows for scores to trust."
        )
    if shape[0] > MAX_ROWS or shape[1] > MAX_WIDTH:
        raise InputError(
            f"The {name} features have shape {shape}, and the limit is {MAX_ROWS:,} rows of "
            f"{MAX_WIDTH:,}. Use a random part of the rows, or fewer features."
        )


def checked(name: str, features: ArrayLike, least: int = 2) -> np.ndarray:
    features = np.asarray(features)
    check_shape(name, features.shape, least)
    return finite_numbers(f"{name} features", features)


def finite_numbers(name: str, features: np.ndarray) -> np.ndarray:
    if not np.can_cast(features.dtype, float, "same_kind"):
        raise InputError(f"The {name} must be real numbers; got {features.dtype}.")
    if features.dtype.kind not in "iuf":  # Booleans, or bfloat16.
        features = features.astype(np.float32)
    for block in blocks(features):
        if not -MAX_VALUE < float(block.min()) <= float(block.max()) < MAX_VALUE:
            row = np.flatnonzero(~(np.abs(features.astype(float)) < MAX_VALUE).all(axis=1))[0]
            raise InputError(
                f"The {name} must be finite and under {MAX_VALUE:.0e}, but row {row} "
                "(from 0) is not. Look for NaN in whatever made them."
            )
    return features


def checked_pair(real: ArrayLike, generated: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    real, generated = checked("real", real), checked("generated", generated)
    check_same_width(real, "generated", generated)
    return real, generated


def check_same_width(real: np.ndarray, name: str, other: np.ndarray) -> None:
    if real.shape[1] != other.shape[1]:
        raise InputError(
            f"The real features have shape {real.shape} and the {name} ones {other.shape}, but "
            "the widths must agree. Make both with one network, and give a row for each image."
        )


def checked_labels(labels: ArrayLike | None, count: int) -> np.ndarray | None:
    if labels is not None and (shape := np.shape(labels)) != (count,):
        raise InputError(f"Wanted a label for each of the {count:,} real rows; got shape {shape}.")
    return None if labels is None else tidy_labels(np.asarray(labels))


def side_by_side(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """A core for each item. BLAS's own threads would idle through all but the products."""
    with _libraries().limit(limits=1, user_api="blas"):
        yield from in_threads(work, items)


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()
