"""Arrays in memory or in .npy and IDX files, read a block at a time."""

import gzip
import math
import re
import struct
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from estimand.data.files import File
from estimand.data.images import blocks, rows_per_block
from estimand.data.limits import MAX_ARCHIVE_BYTES, check_amount
from estimand.errors import InputError

IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
READ_ERRORS = (
    *(ValueError, EOFError, SyntaxError, struct.error, tokenize.TokenError),
    *(NotImplementedError, zlib.error, zipfile.BadZipFile, gzip.BadGzipFile),
)


@dataclass(frozen=True, eq=False)
class Stack:
    """An array that can be walked along its first axis, any number of times."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    blocks: Callable[[], Iterator[np.ndarray]]
    whole: np.ndarray | None = None  # Set where the array is already in memory, or mapped.
    parts: Sequence["Stack"] = ()  # Set where it was joined from batches.

    @classmethod
    def of(cls, array: np.ndarray, name: str = "the array") -> "Stack":
        return cls(name, array.shape, array.dtype, lambda: blocks(array), array)

    def read(self) -> np.ndarray:
        if not self.shape:  # A scalar has no blocks, and every caller refuses its shape.
            return np.empty(())
        return np.concatenate([np.empty((0, *self.shape[1:]), self.dtype), *self.blocks()])


def is_idx(file: File) -> bool:
    return re.search(r"(ubyte|[-._]idx\d?(-[a-z]+)?)(\.gz)?$", file.name.lower()) is not None


def open_stack(file: File) -> Stack:
    """Read the header of a .npy or IDX file, with or without gzip."""
    with _reading(file) as stream:
        shape, by_column, dtype = _read_header(stream)
    if min(shape, default=0) < 0:
        raise InputError(f"{file.name} is damaged: it gives its shape as {shape}.")
    size = math.prod(shape) * dtype.itemsize
    check_amount(file.name, shape[0] if shape else 1, size, MAX_ARCHIVE_BYTES)

    def read_blocks() -> Iterator[np.ndarray]:
        if dtype.hasobject:
            raise InputError(
                f"{file.name} holds pickled Python objects, which are not safe to load. "
                "Save it as an array of numbers or text."
            )
        step = max(1, shape[0]) if by_column else rows_per_block(shape)
        with _reading(file) as stream:
            _read_header(stream)
            for start in range(0, shape[0], step):
                part = (min(step, shape[0] - start), *shape[1:])
                values = _read_exactly(stream, math.prod(part) * dtype.itemsize)
                order: Any = "F" if by_column else "C"
                yield from blocks(np.frombuffer(values, dtype).reshape(part, order=order))
            stream.read(1)  # At the end of the stream gzip and zip compare their checksums.

    return Stack(file.name, shape, dtype, read_blocks)


def map_array(path: Path) -> np.ndarray:
    """A .npy file, left on the disk."""
    try:
        return np.load(path, mmap_mode="r")
    except ValueError as error:
        raise InputError(f"{path} is not a whole .npy file: {error}. Save it again.") from error


@contextmanager
def _reading(file: File) -> Iterator[Any]:
    try:
        with file.open() as stream:
            zipped = stream.read(2) == b"\x1f\x8b"
            stream.seek(0)
            yield gzip.GzipFile(fileobj=stream) if zipped else stream
    except READ_ERRORS as error:
        raise InputError(
            f"{file.name} is not a whole .npy or IDX file: {error}. Save or download it again."
        ) from error


def _read_exactly(stream: IO[bytes], size: int) -> bytes:
    # In pieces, so that a header which lies about the size cannot claim the memory.
    pieces = []
    while size and (piece := stream.read(min(size, 1 << 26))):
        pieces.append(piece)
        size -= len(piece)
    if size:
        raise EOFError("it ends before the size that its header gives")
    return b"".join(pieces)


def _read_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    start = _read_exactly(stream, 4)
    if start[:2] == b"\0\0" and start[2] in IDX_TYPES:
        shape = struct.unpack(f">{start[3]}I", _read_exactly(stream, 4 * start[3]))
        return shape, False, np.dtype(IDX_TYPES[start[2]])
    if start != b"\x93NUM":
        raise ValueError("it does not begin as either does")
    stream.seek(0)
    if np.lib.format.read_magic(stream) == (1, 0):
        return np.lib.format.read_array_header_1_0(stream)
    return np.lib.format.read_array_header_2_0(stream)
