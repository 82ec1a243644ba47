"""`load_images`: tell what kind of source this is, and hand it to its reader."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageOps

from estimand.data.arrays import read_arrays
from estimand.data.decoding import DEEP_GREY_MODES
from estimand.data.files import File, as_text, list_files
from estimand.data.images import Images
from estimand.data.label_tables import labels_by_name, labels_in_order
from estimand.data.labels import tidy_labels
from estimand.data.paths import SOURCES, read_path
from estimand.data.preparation import Preparation, Request
from estimand.data.stacks import Stack, is_idx, open_stack
from estimand.errors import InputError

ImageSource: TypeAlias = Images | str | os.PathLike[str] | ArrayLike
LabelSource: TypeAlias = str | os.PathLike[str] | ArrayLike
DEMO = Path(__file__).parent / "demo" / "fashion.npz"


def load_images(
    source: ImageSource,
    *,
    labels: LabelSource | None = None,
    size: int | tuple[int, int] | None = None,
    value_range: tuple[float, float] | None = None,
    like: Preparation | None = None,
) -> Images:
    """Read images, and bring them to one shape of 8-bit values.

    Args:
        source: A folder, a zip archive, a .npy, .npz, IDX or image file, "demo", an array,
            or a list of arrays of any sizes.
        labels: An array, or a .npy, IDX or CSV file. They replace any that the source has.
        size: The side, or (height, width), to scale and crop to. By default images of up to
            64 pixels a side stay as they are, and larger ones become 64x64.
        value_range: The values that are black and white, where the data leaves it in doubt.
        like: The preparation of another set, such as `run.preparation`, to apply to this one.

    Raises:
        InputError: The source is missing, unreadable, ambiguous or past a limit.
    """
    with open_images(source, Request(size, value_range, like), labels) as images:
        return images.closed()


@contextmanager
def open_images(
    source: ImageSource, request: Request, labels: LabelSource | None = None
) -> Iterator[Images]:
    """What `load_images` gives, with the source kept open for `Images.at_own_size`."""
    with ExitStack() as stack:
        if isinstance(source, Images):
            images = _prepare_again(source, request)
        elif isinstance(source, str | os.PathLike):
            path = source_path(source)
            images = read_path(path, stack.enter_context(list_files(path)), request)
        else:
            images = read_arrays(_stacks_in_memory(source), request)
        if labels is not None:
            found, notes = read_labels(labels, images.names, len(images.skipped))
            images = replace(images, labels=found).noting(*notes)
        yield images


def source_path(source: str | os.PathLike[str]) -> Path:
    return DEMO if source == "demo" else existing(source, SOURCES)


def source_name(source: ImageSource) -> str:
    """The last part of the path alone: a report may be shared, and the rest is private."""
    if not isinstance(source, str | os.PathLike):
        return "images"
    name = Path(os.path.abspath(source)).name  # noqa: PTH100 (a link keeps its own name)
    return as_text(name) or "images"


def existing(name: str | os.PathLike[str], wanted: str) -> Path:
    if not (os.fspath(name) and (path := Path(name).expanduser()).exists()):
        raise InputError(f"There is no file or folder {os.fspath(name)!r}. Give {wanted}.")
    return path


def _stacks_in_memory(source: Any) -> list[Stack]:
    if not isinstance(source, list | tuple):
        return [Stack.of(as_array(source))]
    images = list(map(as_array, source))
    if len({(image.shape, image.dtype) for image in images}) > 1:
        return [Stack.of(image[None], f"image {at}") for at, image in enumerate(images)]
    return [Stack.of(np.asarray(images))]


def as_array(source: Any) -> np.ndarray:
    if isinstance(source, Image.Image):
        source = ImageOps.exif_transpose(source)
        if source.mode not in ("L", "RGB", *DEEP_GREY_MODES):
            source = source.convert("RGBA")
    try:
        return np.asarray(source)
    except ValueError as error:
        raise InputError(f"Wanted an array whose rows have one length: {error}") from error


def _prepare_again(images: Images, request: Request) -> Images:
    if request.value_range is not None:
        raise InputError(
            "These images are already scaled to 0 to 255, so a range cannot be stated for them. "
            "Pass value_range to the load_images call that read them."
        )
    if request.size is None and request.like is None:
        return images
    again = read_arrays([Stack.of(images.pixels)], replace(request, value_range=(0, 255)))
    preparation = replace(again.preparation, value_range=images.preparation.value_range)
    notes = list(again.notes)
    own, recorded = preparation.value_range, request.recorded_range
    if own and recorded and own.dtype == recorded.dtype and own != recorded:
        notes.append(
            f"These images were read with a range of {own}, and the model's with {recorded}. "
            "If they come from one source, pass that source itself, so that both are read alike."
        )
    origins = again.origins if images.origins is None else images.origins
    images = replace(images, pixels=again.pixels, preparation=preparation, origins=origins)
    return images.noting(*notes)


def read_labels(
    source: LabelSource, names: Sequence[str], skipped: int = 0
) -> tuple[np.ndarray, list[str]]:
    """A label for each of the images called `names`, and notes on how they were matched."""
    values: ArrayLike
    notes: list[str] = []
    if not isinstance(source, str | os.PathLike):
        values = source
    else:
        path = existing(source, "a CSV, .npy or IDX file of labels")
        if path.suffix.lower() in (".npy", ".gz") or is_idx(File.at(path)):
            values = open_stack(File.at(path)).read()
        elif unnamed(names):
            values = labels_in_order(path, len(names))
        else:
            values, notes = labels_by_name(path, names)
    labels = tidy_labels(as_array(values))
    if len(labels) != len(names):
        more = f" ({skipped:,} more were skipped)" if skipped else ""
        raise InputError(
            f"There are {len(labels):,} labels for {len(names):,} images{more}. "
            "Give one for each image, in order, or a CSV file of file name and label."
        )
    return labels, notes


def unnamed(names: Sequence[str]) -> bool:
    """Whether the images are known by position alone: rows of an array, or pages of one TIFF."""
    sources = {re.sub(r"^[0-9]+$|(?<=#)[0-9]+$", "", name) for name in names}
    return len(sources) == 1 and sources.pop()[-1:] in ("", "#")
