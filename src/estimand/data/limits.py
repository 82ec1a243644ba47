"""How much input is accepted, and where the pixels of a large set are kept."""

import math
import shutil
import tempfile

import numpy as np

from estimand.errors import InputError

GIB = 1 << 30
MAX_IMAGE_PIXELS = 178_956_970  # Where Pillow, too, refuses an image.
MAX_IMAGES = 10_000_000
MAX_SET_BYTES = 64 * GIB
MAX_ARCHIVE_BYTES = 256 * GIB
MAX_SIZE = 512
MAX_MEMORY_BYTES = GIB


def check_image_size(name: str, height: int, width: int) -> None:
    if height * width > MAX_IMAGE_PIXELS:
        raise too_many_pixels(name)


def too_many_pixels(name: str) -> InputError:
    return InputError(
        f"{name} has more pixels than the limit of {MAX_IMAGE_PIXELS:,} an image. "
        "Scale it down, or take it out of the set."
    )


def check_amount(what: str, count: int, size: int, limit: int = MAX_SET_BYTES) -> None:
    """Refuse `count` images or files that take `size` bytes, if either is past its limit."""
    if count > MAX_IMAGES or size > limit:
        raise InputError(
            f"{what} holds {count:,} items in {size / GIB:,.1f} GiB, and the limit is "
            f"{MAX_IMAGES:,} items in {limit // GIB} GiB. Use a part of it."
        )


def allocate(shape: tuple[int, ...]) -> np.ndarray:
    """Room for uint8 pixels: in memory, or for a large set in a temporary file that is mapped."""
    size = math.prod(shape)
    check_amount("The prepared set", shape[0], size)
    if size <= MAX_MEMORY_BYTES:
        return np.empty(shape, np.uint8)
    folder = tempfile.gettempdir()
    # A write to a mapped file on a full disk kills the process, so look first.
    if (free := shutil.disk_usage(folder).free) < size:
        raise InputError(
            f"The prepared images need {size / GIB:.1f} GiB in {folder}, which has "
            f"{free / GIB:.1f} GiB free. Set TMPDIR to a larger disk, or choose a smaller --size."
        )
    with tempfile.TemporaryFile() as file:
        return np.memmap(file, np.uint8, "w+", shape=shape)
