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
from estimand.data.bundles import read_bundle
from estimand.data.decoding import DEEP_GREY_MODES
from estimand.data.files import File, as_text, files_within, list_files
from estimand.data.images import PASSED_OVER, Images
from estimand.data.label_tables import labels_by_name, labels_in_order
from estimand.data.labels import tidy_labels
from estimand.data.limits import MAX_MEMORY_BYTES
from estimand.data.pictures import read_pictures
from estimand.data.preparation import Preparation, Request
from estimand.data.shards import join_shards
from estimand.data.stacks import Stack, is_idx, map_array, open_stack
from estimand.errors import InputError

ImageSource: TypeAlias = Images | str | os.PathLike[str] | ArrayLike
LabelSource: TypeAlias = str | os.PathLike[str] | ArrayLike
DEMO = Path(__file__).parent / "demo" / "fashion.npz"
FEW_PICTURES = 10  # Fewer than this, beside arrays of images, only illustrate those.
SOURCES = "a folder or zip archive of images, a .npy, .npz, IDX or multi-page TIFF file, or 'demo'"
TORCH = "Save a PyTorch tensor with numpy.save('samples.npy', tensor.detach().cpu().numpy())."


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
            images = _read_path(path, stack.enter_context(list_files(path)), request)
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


def _read_path(path: Path, files: list[File], request: Request) -> Images:
    names = {file.name + ".gz" for file in files}  # Of packed twins, which add nothing.
    arrays = [f for f in files if (f.suffix == ".npy" or is_idx(f)) and f.name not in names]
    if pictures := read_pictures(files, request):
        return _pictures_or_arrays(path, pictures, arrays, request)
    if [file.name for file in files] == [File.at(path).name] and path.is_file():
        return read_bundle(_stacks_of_file(path, files[0]), request)
    packed = (inner for file in files if file.suffix == ".npz" for inner in files_within(file))
    if arrays := arrays or [file for file in packed if file.suffix == ".npy"]:
        return _read_array_files(path, arrays, request)
    inside = f"only files such as {files[0].name}" if files else "no visible files"
    raise InputError(f"Found no images in {path}: it holds {inside}. Give {SOURCES}.")


def _read_array_files(path: Path, files: list[File], request: Request) -> Images:
    stacks = list(map(open_stack, files))
    # Within one .npz file, arr_0 and arr_1 are different things.
    stacks, notes = (stacks, []) if path.suffix.lower() == ".npz" else join_shards(stacks)
    return read_bundle(stacks, request).noting(*notes)


def _pictures_or_arrays(
    path: Path, pictures: Images, arrays: list[File], request: Request
) -> Images:
    if not (stacked := next(filter(_holds_images, arrays), None)):
        return pictures
    if len(pictures) >= FEW_PICTURES:
        return pictures.noting(f"Read the image files, {PASSED_OVER} {stacked.name}.")
    images = _read_array_files(path, arrays, request)
    return images.noting(f"Read the arrays, {PASSED_OVER} {pictures.names[0]}.")


def _holds_images(file: File) -> bool:
    try:
        return len(open_stack(file).shape) >= 3
    except InputError:
        return False


def _stacks_of_file(path: Path, file: File) -> list[Stack]:
    """The array in one file, and for IDX images the labels that lie beside them."""
    try:
        stack = open_stack(file)
    except InputError as error:
        if file.suffix == ".npy" or is_idx(file):
            raise
        remedy = TORCH if file.suffix in (".pt", ".pth") else f"Give {SOURCES}."
        raise InputError(f"{path} holds no images that can be read. {remedy}") from error
    if stack.dtype == np.uint8 and file.suffix == ".npy" and path.stat().st_size > MAX_MEMORY_BYTES:
        return [Stack.of(map_array(path), file.name)]
    twin = path.with_name(re.sub(r"images(.)idx3", r"labels\1idx1", path.name))
    return [stack, open_stack(File.at(twin))] if twin != path and twin.is_file() else [stack]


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
