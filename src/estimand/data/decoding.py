"""One image file into pixels, by way of Pillow but round its lossy conversions."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import count

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps

from estimand.data.files import File
from estimand.data.limits import too_many_pixels
from estimand.errors import LossyError

# EPS is drawn by running another program, and Pillow only recognises the rest.
NOT_PICTURES = {"BUFR", "EPS", "GRIB", "HDF5", "MPEG", "WMF"}
DEEP_GREY_MODES = {"I", "F", "I;16", "I;16B", "I;16L", "I;16N"}
GREY_MODES = {"1", "L", "LA", *DEEP_GREY_MODES}
KNOWN_DEPTH = {"BMP", "GIF", "JPEG", "MPO", "PCX", "PNG", "PPM", "QOI", "TGA", "TIFF", "WEBP"}
GREY_AND_ALPHA = "LA;16B"
OTHER_BYTE_ORDER = {";16B": ";16L", ";16L": ";16B", ";16N": ";16B" if np.little_endian else ";16L"}


@cache
def _formats() -> list[str]:
    Image.preinit()  # Puts the common formats first.
    Image.init()
    return [name for name in Image.ID if name not in NOT_PICTURES]


@cache
def picture_suffixes() -> frozenset[str]:
    """The endings of files that are meant as pictures, whether or not Pillow can decode them."""
    known = {suffix for suffix, name in Image.registered_extensions().items() if name in _formats()}
    undecoded = {".heic", ".heif", ".jxl", ".arw", ".cr2", ".cr3", ".dng", ".nef", ".raf", ".dcm"}
    return frozenset(known | undecoded)


@contextmanager
def open_picture(file: File) -> Iterator[ImageFile.ImageFile]:
    try:
        with file.open() as stream, Image.open(stream, formats=_formats()) as image:
            yield image
    except Image.DecompressionBombError as error:
        raise too_many_pixels(file.name) from error


def pages(image: Image.Image) -> Iterator[int]:
    """Move through a TIFF's pages. Other formats' later frames are animation or previews."""
    yield 0
    if image.format == "TIFF":
        for page in count(1):
            try:
                image.seek(page)
            except EOFError:
                return
            if not image.getexif().get(ExifTags.Base.NewSubfileType, 0) & 1:  # Not a thumbnail.
                yield page


def upright_shape(image: Image.Image) -> tuple[int, int]:
    """(height, width) as a viewer shows the image, without decoding it."""
    # Pillow turns a TIFF itself, and would decode a PNG whole to look for late EXIF data.
    if image.format == "TIFF" or (image.format == "PNG" and "exif" not in image.info):
        return image.height, image.width
    sideways = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
    return image.size if sideways else (image.height, image.width)


def is_deep(image: ImageFile.ImageFile) -> bool:
    """Whether the image stores more than 8 bits a value."""
    return image.mode in DEEP_GREY_MODES or _deep_colour_order(image) is not None


def decode(image: Image.Image, side: int) -> Image.Image:
    """An upright 8-bit image. A large JPEG is decoded only as finely as `side` pixels need."""
    if min(image.size) >= 8 * side:
        image.draft(None, (4 * side, 4 * side))
    image.load()
    if image.info or image.format != "PNG":  # A PNG with no metadata cannot be turned.
        ImageOps.exif_transpose(image, in_place=True)
    return image


def decode_losslessly(image: ImageFile.ImageFile, name: str) -> np.ndarray:
    """Upright uint8 (height, width, channels) of grey, RGB or RGBA, if those can hold it all."""
    remedy = "Convert it yourself, if that loss is wanted."
    header = image.tile[0].args if image.format == "PPM" else None  # (mode, greatest value)
    if is_deep(image) or (isinstance(header, tuple) and header[-1] > 255):
        raise LossyError("Reducing the bit depth", f"{name} has more than 8 bits a value", remedy)
    if image.format not in KNOWN_DEPTH:
        cause = f"{name} is {image.format}, which may hold more than the 8 bits that can be read"
        raise LossyError("Reducing the bit depth", cause, remedy)
    if image.mode not in ("1", "L", "LA", "P", "PA", "RGB", "RGBA"):
        raise LossyError("Converting colours to RGB", f"{name} is {image.mode}", remedy)
    if image.format not in ("TIFF", "MPO") and getattr(image, "is_animated", False):
        raise LossyError("Keeping only the first frame", f"{name} is an animation", remedy)
    mode = "RGBA" if image.has_transparency_data else "L" if image.mode in GREY_MODES else "RGB"
    return np.atleast_3d(np.asarray(ImageOps.exif_transpose(image).convert(mode)))


def decode_deep(image: ImageFile.ImageFile, file: File) -> tuple[np.ndarray, np.ndarray | None]:
    """The upright (height, width, channels) values at full depth, and any 8-bit alpha."""
    if (order := _deep_colour_order(image)) is None:
        values = np.asarray(ImageOps.exif_transpose(image))[..., None]
        if "transparency" not in image.info:
            return values, None
        return values, np.where(values == image.info["transparency"], 0, 255).astype(np.uint8)
    # Pillow keeps only the high byte of 16-bit colour. Told the other byte order, it keeps the low.
    with open_picture(file) as again:
        again.seek(image.tell())
        if order == GREY_AND_ALPHA:  # Its four bytes can be had as they lie.
            again.tile = [tile._replace(args="RGBA") for tile in again.tile]
            parts = np.asarray(ImageOps.exif_transpose(again))
            return parts[..., :1].astype(np.uint16) << 8 | parts[..., 1:2], parts[..., 2:3]
        again.tile = [tile._replace(args=_swapped(tile.args, order)) for tile in again.tile]
        low = np.asarray(ImageOps.exif_transpose(again))
    high = np.asarray(ImageOps.exif_transpose(image))
    values = high[..., :3].astype(np.uint16) << 8 | low[..., :3]
    return values, high[..., 3:] if image.mode == "RGBA" else None


def _deep_colour_order(image: ImageFile.ImageFile) -> str | None:
    if image.format not in ("PNG", "TIFF") or not image.tile:
        return None
    arguments = image.tile[0].args
    layout = str(arguments[0] if isinstance(arguments, tuple) else arguments)
    if layout == GREY_AND_ALPHA:
        return layout
    deep = layout[:-4] in ("RGB", "RGBA", "RGBX") and layout[-4:] in OTHER_BYTE_ORDER
    return layout[-4:] if deep else None


def _swapped(arguments: tuple | str | None, order: str) -> tuple | str:
    if isinstance(arguments, tuple):
        return (_swapped(arguments[0], order), *arguments[1:])
    return str(arguments).replace(order, OTHER_BYTE_ORDER[order])
