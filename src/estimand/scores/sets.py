"""What is scored: images of any kind that `load_images` reads, or ready-made features."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from estimand.data import Images, ImageSource, Preparation, load_images
from estimand.data.bundles import labels_beside
from estimand.data.files import list_files
from estimand.data.load import LabelSource, open_images, read_labels, source_path
from estimand.data.preparation import SCALED, Request
from estimand.data.stacks import Stack, map_array, open_stack
from estimand.errors import InputError
from estimand.metrics.vectors import MAX_ROWS, check_shape


@dataclass(frozen=True)
class Vectors:
    """The features of a set, and what is known of it."""

    features: np.ndarray
    labels: np.ndarray | None = None
    warnings: list[str] = field(default_factory=list)


@contextmanager
def open_set(
    role: str, source: ImageSource, request: Request, labels: LabelSource | None = None
) -> Iterator[Images | Vectors]:
    """A two-dimensional array is taken as features. Errors name the set by its `role`."""
    with ExitStack() as stack:
        try:
            found = _ready_made(role, source, labels) or _checked_images(
                stack.enter_context(open_images(source, request, labels)), request
            )
        except InputError as error:
            message = str(error)
            if role != "generated":  # The readers name the option that the generated set has.
                message = message.replace("--range", "--real-range")
                message = message.replace("value_range", "real_range")
            raise InputError(f"{role.capitalize()} set: {message}") from error
        yield found


def shaped(images: Images, shape: tuple[int, ...]) -> Images:
    """The images scaled to cover this (height, width, channels), as training would read them."""
    if images.pixels.shape[1:] == shape:
        return images
    height, width, channels = shape
    pixels = load_images(images, like=Preparation(height, width, channels)).pixels
    return replace(images, pixels=pixels, reread=None)


def _checked_images(images: Images, request: Request) -> Images:
    if not 2 <= len(images) <= MAX_ROWS and request.like is None:
        raise InputError(
            f"Wanted from 2 to {MAX_ROWS:,} images; got {len(images):,}. A score describes a whole "
            "set, and some thousands of images are enough."
        )
    if request.size is not None or images.reread is None:
        return replace(images, reread=None)
    return replace(images, notes=tuple(note for note in images.notes if SCALED not in note))


def _ready_made(role: str, source: ImageSource, labels: LabelSource | None) -> Vectors | None:
    if isinstance(source, str | os.PathLike):
        found = _stored(role, source_path(source))
    elif isinstance(source, list | tuple):
        found = Vectors(_stacked(source)) if source and np.ndim(source[0]) == 1 else None
    else:
        found = Vectors(np.asarray(source)) if getattr(source, "ndim", None) == 2 else None
    if found is None or labels is None:
        return found
    return Vectors(found.features, *read_labels(labels, list(map(str, range(len(found.features))))))


def _stacked(rows: list | tuple) -> np.ndarray:
    if len({np.shape(row) for row in rows}) > 1:
        raise InputError("Wanted feature vectors of one length, but their lengths differ.")
    return np.asarray(rows)


def _stored(role: str, path: Path) -> Vectors | None:
    if path.suffix.lower() not in (".npy", ".npz") or path.is_dir():
        return None
    with list_files(path) as files:
        stacks = [open_stack(file) for file in files if file.suffix == ".npy"]
        tables = [stack for stack in stacks if len(stack.shape) == 2]
        if not tables or any(len(stack.shape) > 2 for stack in stacks):
            return None
        table = _only(tables, stacks)
        check_shape(role, table.shape)
        if path.suffix.lower() == ".npz" or table.dtype.hasobject:
            return Vectors(table.read(), labels_beside(table, stacks))
    return Vectors(map_array(path))


def _only(tables: list[Stack], stacks: list[Stack]) -> Stack:
    names = [stack.name.removesuffix(".npy").lower() for stack in stacks]
    if {"mu", "sigma"} <= set(names):
        raise InputError(
            "The file holds only a mean and a covariance, from which no error, floor, precision "
            "or recall can be had. Give the images, or a row of features for each."
        )
    named = [table for table in tables if table.name.lower().startswith("feat")]
    if len(found := named or tables) > 1:
        raise InputError(
            f"Wanted one array of features, but found {', '.join(t.name for t in found[:8])}. "
            "Name it 'features', or save it alone."
        )
    return found[0]
