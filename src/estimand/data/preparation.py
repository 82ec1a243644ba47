"""The rule that brings images of any size and mode to one shape."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from estimand.data.limits import MAX_SIZE
from estimand.data.ranges import ValueRange
from estimand.errors import InputError, check_whole

NATURAL_SIZE = 64
SCALED = "images were scaled to cover"


@dataclass(frozen=True)
class Preparation:
    """What was done to a set of images. A run keeps it, and does the same to new ones."""

    height: int
    width: int
    channels: int
    value_range: ValueRange | None = None  # None for 8-bit values, which need no scaling.

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> "Preparation":
        value_range = record["value_range"] and ValueRange(**record["value_range"])
        return cls(record["height"], record["width"], record["channels"], value_range)

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, self.channels

    def apply(self, pixels: np.ndarray) -> np.ndarray:
        """Bring uint8 (count, height, width, 1 to 4 channels) to this shape."""
        if pixels.shape[1:] == self.shape:
            return pixels
        images = (Image.fromarray(one[..., 0] if one.shape[-1] == 1 else one) for one in pixels)
        return np.stack([self.apply_to_image(image) for image in images])

    def apply_to_image(self, image: Image.Image) -> np.ndarray:
        """Lay an 8-bit image over white, scale it to cover this shape, and crop its centre."""
        if image.has_transparency_data:
            white = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(white, image.convert("RGBA"))
        if image.mode not in ("L", "RGB"):
            image = image.convert("RGB")
        if image.size != (self.width, self.height):
            image = ImageOps.fit(image, (self.width, self.height), Image.Resampling.LANCZOS)
        if image.mode != (mode := "L" if self.channels == 1 else "RGB"):
            image = image.convert(mode)
        return np.asarray(image).reshape(self.shape)

    def describe_changes(self, shapes: Iterable[tuple[int, int]], colour: bool) -> list[str]:
        """Notes on what images of these sizes lose by being prepared."""
        notes = []
        if resized := sum(shape != (self.height, self.width) for shape in shapes):
            notes.append(
                f"{resized:,} {SCALED} {self.height}x{self.width} pixels and cropped at the centre."
            )
        if colour and self.channels == 1:
            notes.append("Colour images were turned grey, as the model's images are.")
        if (span := self.value_range) and (span.low, span.high) not in ((0, 1), (0, 255)):
            notes.append(f"Values from {span} were scaled to 0 to 255.")
        return notes


@dataclass(frozen=True)
class Request:
    """What the caller asks of the preparation. Whatever is left open, the images decide."""

    size: int | tuple[int, int] | None = None
    value_range: tuple[float, float] | None = None
    like: Preparation | None = None

    def __post_init__(self) -> None:
        if self.size is not None:
            for side in self.size if isinstance(self.size, tuple) else [self.size]:
                check_whole("size", side, 1, MAX_SIZE)
        span = self.value_range
        if span is not None and not (
            np.shape(span) == (2,) and -np.inf < span[0] < span[1] < np.inf
        ):
            raise InputError(f"The range must be two numbers, the lower first; got {span}.")

    @property
    def recorded_range(self) -> ValueRange | None:
        return self.like.value_range if self.like else None

    def settle(
        self, shapes: Iterable[tuple[int, int]], colour: bool, value_range: ValueRange | None
    ) -> Preparation:
        """The preparation for images of these (height, width) shapes."""
        if self.like is not None:
            return Preparation(*self.like.shape, value_range)
        size = self.size or _natural_size(Counter(shapes))
        height, width = size if isinstance(size, tuple) else (size, size)
        return Preparation(int(height), int(width), 3 if colour else 1, value_range)


def _natural_size(shapes: Counter[tuple[int, int]]) -> tuple[int, int]:
    """The size that most images have, or else the median one, brought within 64 pixels."""
    (height, width), count = shapes.most_common(1)[0]
    if 2 * count <= shapes.total():
        height, width = (
            sorted(side)[len(side) // 2] for side in zip(*shapes.elements(), strict=True)
        )
    if min(height, width) >= NATURAL_SIZE:
        return NATURAL_SIZE, NATURAL_SIZE
    # A strip keeps its proportions: to fill a square it would have to be enlarged.
    scale = min(1, NATURAL_SIZE / max(height, width))
    return max(1, round(height * scale)), max(1, round(width * scale))
