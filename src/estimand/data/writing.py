"""Images and codes into files."""

import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PurePosixPath, PureWindowsPath

import numpy as np
from PIL import Image

from estimand.data.decoding import picture_suffixes
from estimand.data.images import Images
from estimand.errors import InputError
from estimand.storage import write_atomically
from estimand.storage.files import write_csv

LOSSLESS_SUFFIXES = (".png", ".bmp", ".tif", ".tiff", ".pgm", ".ppm", ".pnm", ".webp")


def check_output(path: Path, overwrite: bool, suffixes: tuple[str, ...]) -> None:
    """Refuse a path with none of `suffixes` ("" is a folder), or one that already holds work."""
    suffix = path.suffix.lower() if path.suffix[1:].isalpha() and not path.is_dir() else ""
    if suffix not in suffixes:
        wanted = " or ".join(f"a {suffix} file" if suffix else "a folder" for suffix in suffixes)
        raise InputError(f"The output must be {wanted}; got {path}.")
    held = sorted(entry.name for entry in path.iterdir()) if path.is_dir() else []
    if held != _png_names(len(held)):
        raise InputError(f"{path} holds files other than earlier samples. Choose a new folder.")
    if held or path.is_file():
        _check_replaceable(path, overwrite)


def _check_replaceable(path: Path, overwrite: bool) -> None:
    if path.exists() and not overwrite:
        raise InputError(f"{path} already exists. Choose another path, or pass --overwrite.")


def write_images(path: Path, pixels: np.ndarray) -> None:
    """Write uint8 images as one .npy file, or as a folder of numbered PNG files."""
    if path.suffix.lower() == ".npy":
        return write_array(path, pixels)
    path.mkdir(parents=True, exist_ok=True)
    for name in _png_names(len(list(path.iterdir()))):  # Earlier samples would pass for these.
        (path / name).unlink(missing_ok=True)
    images = pixels[..., 0] if pixels.shape[-1] == 1 else pixels
    for name, image in zip(_png_names(len(pixels)), images, strict=True):
        Image.fromarray(image).save(path / name)
    return None


def check_new_file(path: Path, overwrite: bool) -> None:
    if path.is_dir():
        raise InputError(f"The output must be a file; {path} is a folder.")
    _check_replaceable(path, overwrite)


def write_named_images(folder: Path, images: np.ndarray, names: Sequence[str]) -> None:
    """Fill a new folder, all at once or not at all. A format that is lossy gives way to PNG."""
    if unsafe := [n for n in names if ".." in (own := PureWindowsPath(n)).parts or own.anchor]:
        raise InputError(f"The name {unsafe[0]!r} leads out of the folder. Write a .npy file.")
    (folder := folder.resolve()).parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=folder.parent) as scratch:
        for name, image in zip(_lossless_names(names), images, strict=True):
            path = Path(scratch, "images", name)
            if path.exists():
                raise InputError(f"Two images would both be {name!r} here. Write a .npy file.")
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(path, lossless=True)
        Path(scratch, "images").replace(folder)


def _lossless_names(names: Sequence[str]) -> list[str]:
    paths = list(map(PurePosixPath, names))
    stems = Counter(str(path.with_suffix("")).casefold() for path in paths)

    def renamed(path: PurePosixPath) -> str:
        if (suffix := path.suffix.lower()) in LOSSLESS_SUFFIXES:
            return str(path)
        alone = suffix in picture_suffixes() and stems[str(path.with_suffix("")).casefold()] == 1
        return f"{path.with_suffix('') if alone else path}.png"

    return list(map(renamed, paths))


def write_codes(path: Path, codes: np.ndarray, images: Images, width: int = 1) -> None:
    """Write codes as a .npy file, or as a CSV file that also has each image's name and label.

    `width` columns belong to each latent.
    """
    if path.suffix.lower() == ".npy":
        return write_array(path, codes)
    text = {"name": images.names} | ({} if images.labels is None else {"label": images.labels})
    units = (divmod(column, width) for column in range(codes.shape[1]))
    header = [*text, *(f"z{unit}" + f"_{at}" * (width > 1) for unit, at in units)]
    rows = zip(codes, *text.values(), strict=True)
    return write_csv(path, header, ([*map(not_a_formula, cells), *code] for code, *cells in rows))


def _png_names(count: int) -> list[str]:
    digits = len(str(count - 1))
    return [f"sample-{number:0{digits}}.png" for number in range(count)]


def write_array(path: Path, array: np.ndarray) -> None:
    with write_atomically(path) as file:
        np.save(file, array)


def not_a_formula(cell: object) -> object:
    """A leading apostrophe stops a spreadsheet from running the user's text."""
    runs = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if runs else cell
