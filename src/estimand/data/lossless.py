"""Reading images so that nothing is lost, and what it takes to give them back as they came."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from estimand.data.images import PASSED_OVER, Images, Original
from estimand.data.load import ImageSource, open_images
from estimand.data.preparation import Preparation, Request
from estimand.errors import InputError, LossyError


@dataclass(frozen=True)
class Form:
    """How a source held its pixels.

    Attributes:
        axes: Those of one image: "hw", "hwc" or "chw".
        values: The stored value of each of the 256 levels, unless it is the level itself.
    """

    dtype: str
    axes: str
    channels: int
    values: list[float] | None = None

    def restore(self, pixels: np.ndarray) -> np.ndarray:
        """uint8 (n, height, width, channels) to the source's own array."""
        values = _with_channels(pixels, self.channels)
        if self.values is not None:
            values = np.array(self.values, self.dtype)[values]
        values = values.astype(self.dtype, copy=False)
        return {"hw": values[..., 0], "chw": np.moveaxis(values, 3, 1)}.get(self.axes, values)

    def for_pictures(self) -> "Form":
        """The nearest form that 8-bit files can hold."""
        values = self.values if self.dtype == "uint8" else None
        return Form("uint8", "hw" if self.channels == 1 else "hwc", self.channels, values)


def read_losslessly(
    source: ImageSource, like: Preparation, value_range: tuple[float, float] | None
) -> tuple[Images, Form]:
    """The images in the shape of `like`, from which `Form.restore` gives the source exactly."""
    with open_images(source, Request(None, value_range, like)) as images:
        if isinstance(source, Images):  # Its pixels are all that it has.
            plain = replace(images.closed(), preparation=replace(like, value_range=None))
            return plain, _form(plain, [Original(source.pixels, "hwc")])
        if images.skipped:
            raise InputError(
                f"{len(images.skipped):,} of the files cannot be read, and would be lost. "
                f"{images.warnings[len(images.notes)]} Mend it, or move it out of the set."
            )
        if partial := next((note for note in images.notes if PASSED_OVER in note), None):
            raise InputError(f"Part of the source would be lost. {partial} Give each on its own.")
        assert images.originals is not None
        return images.closed(), _form(images, images.originals())


def _form(images: Images, originals: Iterable[Original]) -> Form:
    span, start, kinds = images.preparation.value_range, 0, set()
    stored: dict[int, float] = {}
    for values, axes in originals:
        levels = span.to_uint8(values) if span else values
        rows = slice(start, start := start + len(values))
        _check_kept(levels, images.pixels[rows], images.names[rows])
        if span:
            for value in np.unique(values):
                level = int(span.to_uint8(np.array(value)))
                if stored.setdefault(level, value.item()) != value:
                    raise LossyError(
                        "Reducing the bit depth",
                        f"the values {stored[level]:.10g} and {value:.10g} would become one",
                        "Round the images to 8 bits yourself, if that loss is wanted.",
                    )
        kinds.add((values.dtype, axes, values.shape[3]))
    dtypes, orders, channels = zip(*kinds, strict=True)
    plain = all(level == value for level, value in stored.items())
    return Form(
        np.result_type(*dtypes).name,
        orders[0] if len(set(orders)) == 1 else "hwc",
        max(channels),
        None if plain else [stored.get(level, 0) for level in range(256)],
    )


def _check_kept(levels: np.ndarray, pixels: np.ndarray, names: Sequence[str]) -> None:
    if (size := levels.shape[1:3]) != (own := pixels.shape[1:3]):
        raise LossyError(
            "Resizing",
            f"image {names[0]} is {size[0]}x{size[1]} pixels; the model takes {own[0]}x{own[1]}",
            "Train on images of that size, with --size if they are larger than 64.",
        )
    if (clear := (levels[..., 3:] != 255).any(axis=(1, 2, 3))).any():
        raise LossyError(
            "Flattening the alpha channel",
            f"image {names[clear.argmax()]} has transparent pixels",
            "Flatten it yourself, if that loss is wanted.",
        )
    if (changed := (_with_channels(pixels, levels.shape[3]) != levels).any(axis=(1, 2, 3))).any():
        raise LossyError(
            "Reducing colours to grey",
            f"image {names[changed.argmax()]} is in colour, and the model takes grey",
            "Train on colour images.",
        )


def _with_channels(pixels: np.ndarray, channels: int) -> np.ndarray:
    """Grey as colour, or colour that is grey as grey. A fourth channel is opaque."""
    if pixels.shape[3] == channels:
        return pixels
    widened = np.full((*pixels.shape[:3], channels), 255, np.uint8)
    widened[..., :3] = pixels[..., :channels]
    return widened
