"""A set of images, as every other part of estimand receives it."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from estimand.data.preparation import Preparation

BLOCK_VALUES = 1 << 22
MAX_LISTED_SKIPS = 20
PASSED_OVER = "and passed over"  # In the note on a part of a source that was not read.


def blocks(array: np.ndarray) -> Iterator[np.ndarray]:
    """Consecutive slices along the first axis, small enough that copies of them cost little."""
    rows = rows_per_block(array.shape)
    return (array[start : start + rows] for start in range(0, len(array), rows))


def rows_per_block(shape: Sequence[int]) -> int:
    return max(1, BLOCK_VALUES // max(1, int(np.prod(shape[1:]))))


def all_grey(pixels: np.ndarray) -> bool:
    return pixels.shape[3] == 1 or all((block == block[..., :1]).all() for block in blocks(pixels))


def content_hashes(pixels: np.ndarray) -> np.ndarray:
    """64 bits for each image, which its exact copies share."""
    digests = (
        hashlib.sha256(image).digest()[:8]
        for block in blocks(pixels)
        for image in np.ascontiguousarray(block)
    )
    return np.frombuffer(b"".join(digests), "<u8")


class Original(NamedTuple):
    """Some images before any conversion, arranged as (n, height, width, channels)."""

    values: np.ndarray
    axes: str  # Those that one image had in the source: "hw", "hwc" or "chw".


@dataclass(frozen=True, eq=False, repr=False)
class Images:
    """Images of one shape, with what is known about each.

    Attributes:
        pixels: uint8, (count, height, width, channels). Binary images hold 0 and 255.
        names: File names relative to the source, or positions in an array.
        preparation: How the source became these pixels.
        labels: Integers, or text in which "" means unlabelled. None where there are none.
        split: "train", "validation" or "test" for each image, where the source says so.
        skipped: The name of each file that could not be read, and why.
        notes: Whatever else the user should hear about how the images were read.
        origins: For scaled images, a hash of what each was scaled from. It identifies a training
            image that was brought to the same size by another route.
        reread: Yields each scaled image at the size it was stored at, while the source is open.
        originals: Yields all the images as they were stored, while the source is open.
        sizes: Yields the height and width of each image file, while the source is open.
        factors: What each image was made from: floats or text, by the factor's name.
    """

    pixels: np.ndarray
    names: Sequence[str]
    preparation: Preparation
    labels: np.ndarray | None = None
    split: np.ndarray | None = None
    skipped: dict[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    origins: np.ndarray | None = None
    reread: Callable[[], Iterator[np.ndarray]] | None = None
    originals: Callable[[], Iterator[Original]] | None = None
    factors: dict[str, np.ndarray] | None = None
    sizes: Callable[[], Iterator[tuple[int, int]]] | None = None

    def __len__(self) -> int:
        return len(self.pixels)

    def __getitem__(self, index: Any) -> "Images":
        """The images that a slice, a mask or a list of positions picks."""
        rows = np.atleast_1d(np.arange(len(self))[index])
        return replace(
            self.closed(),
            pixels=self.pixels[index if isinstance(index, slice) else rows],
            names=[self.names[row] for row in rows],
            labels=None if self.labels is None else self.labels[rows],
            split=None if self.split is None else self.split[rows],
            origins=None if self.origins is None else self.origins[rows],
            factors=self.factors and {name: cells[rows] for name, cells in self.factors.items()},
        )

    def closed(self) -> "Images":
        """The same images, with no hold on their source."""
        is_open = self.reread or self.originals
        return replace(self, reread=None, originals=None, sizes=None) if is_open else self

    def at_own_size(self) -> Iterator[np.ndarray]:
        """One image at a time, neither scaled nor cropped if they came from `open_images`."""
        return iter(self.pixels) if self.reread is None else self.reread()

    def noting(self, *notes: str) -> "Images":
        """The same images with these notes added, each note once."""
        return replace(self, notes=tuple(dict.fromkeys((*self.notes, *notes))))

    def __repr__(self) -> str:
        count, height, width, channels = self.pixels.shape
        return f"Images({count} of {height}x{width}x{channels}, {len(self.classes)} classes)"

    @property
    def classes(self) -> list[Any]:
        """The distinct labels, in order."""
        labels = [] if self.labels is None else np.unique(self.labels).tolist()
        return [label for label in labels if label != ""]

    @cached_property
    def binary(self) -> bool:
        """Whether every value is 0 or 255."""
        return all(((block == 0) | (block == 255)).all() for block in blocks(self.pixels))

    @property
    def mean(self) -> float:
        """The mean value, from 0 to 255."""
        total = sum(int(block.sum(dtype=np.uint64)) for block in blocks(self.pixels))
        return total / self.pixels.size

    @property
    def warnings(self) -> list[str]:
        """The notes, and a sentence for each skipped file."""
        return [*self.notes, *(f"Skipped {name}: {why}" for name, why in self.skipped.items())]

    def brief_warnings(self, prefix: str = "") -> list[str]:
        """`warnings`, with all but the first skipped files only counted."""
        kept, warnings = len(self.notes) + MAX_LISTED_SKIPS, self.warnings
        more = [f"Skipped {len(warnings) - kept:,} more files."] * (len(warnings) > kept)
        return [prefix + warning for warning in warnings[:kept] + more]
