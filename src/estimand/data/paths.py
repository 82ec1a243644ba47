"""What a folder, archive or file holds: pictures, arrays, or both."""

import re
from contextlib import suppress
from pathlib import Path

import numpy as np

from estimand.data.bundles import read_bundle
from estimand.data.files import File, files_within
from estimand.data.folders import split_named_in
from estimand.data.images import PASSED_OVER, Images
from estimand.data.limits import MAX_MEMORY_BYTES
from estimand.data.pictures import read_pictures
from estimand.data.preparation import Request
from estimand.data.shards import join_shards
from estimand.data.stacks import Stack, is_idx, map_array, open_stack
from estimand.errors import InputError

FEW_PICTURES = 10  # Fewer than this, beside arrays of images, only illustrate those.
SOURCES = "a folder or zip archive of images, a .npy, .npz, IDX or multi-page TIFF file, or 'demo'"
TORCH = "Save a PyTorch tensor with numpy.save('samples.npy', tensor.detach().cpu().numpy())."


def read_path(path: Path, files: list[File], request: Request) -> Images:
    if pictures := read_pictures(files, request):
        return _pictures_or_arrays(path, pictures, files, request)
    if [file.name for file in files] == [File.at(path).name] and path.is_file():
        return read_bundle(_stacks_of_file(path, files[0]), request)
    if arrays := _array_files(files):
        return _read_arrays(path, arrays, request)
    inside = f"only files such as {files[0].name}" if files else "no visible files"
    raise InputError(f"Found no images in {path}: it holds {inside}. Give {SOURCES}.")


def _array_files(files: list[File]) -> list[File]:
    """With the members of .npz files, unless those look like copies of loose arrays of images."""
    names = {file.name + ".gz" for file in files}  # Of packed twins, which add nothing.
    arrays = [f for f in files if (f.suffix == ".npy" or is_idx(f)) and f.name not in names]
    packed = [file for file in files if file.suffix == ".npz"]
    if packed and any(map(_holds_images, arrays)):
        batches = sum(bool(re.search(r"\d", file.name)) for file in packed) > 1
        packed = [file for file in packed if batches or split_named_in(file.name) == "test"]
    return arrays + [inner for f in packed for inner in files_within(f) if inner.suffix == ".npy"]


def _read_arrays(path: Path, files: list[File], request: Request) -> Images:
    stacks = list(map(open_stack, files))
    # Within one .npz file, arr_0 and arr_1 are different things.
    return read_bundle(stacks if path.suffix.lower() == ".npz" else join_shards(stacks), request)


def _pictures_or_arrays(
    path: Path, pictures: Images, files: list[File], request: Request
) -> Images:
    arrays = []
    with suppress(InputError):  # A damaged archive is no reason to refuse the pictures.
        arrays = _array_files(files)
    if not (stacked := next(filter(_holds_images, arrays), None)):
        return pictures
    if len(pictures) >= FEW_PICTURES:
        return pictures.noting(f"Read the image files, {PASSED_OVER} {stacked.name}.")
    images = _read_arrays(path, arrays, request)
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
