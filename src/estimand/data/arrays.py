"""Arrays of any layout and range into `Images`."""

from collections.abc import Iterator, Sequence
from itertools import chain, repeat

import numpy as np

from estimand.data.images import Images, Original, content_hashes
from estimand.data.limits import allocate, check_image_size
from estimand.data.preparation import Preparation, Request
from estimand.data.ranges import ValueRange, choose_range, extremes
from estimand.data.stacks import Stack
from estimand.errors import InputError


def read_arrays(stacks: Sequence[Stack], request: Request) -> Images:
    """Join stacks of images, with one range and one size for them all."""
    layouts = [_Layout(stack) for stack in stacks]
    value_range = _shared_range(stacks, layouts, request)
    shapes = list(chain.from_iterable(repeat(layout.size, layout.count) for layout in layouts))
    colour = any(layout.channels > 1 for layout in layouts)
    unscaled = (value_range.dtype, value_range.low, value_range.high) == ("uint8", 0, 255)
    preparation = request.settle(shapes, colour, None if unscaled else value_range)

    whole, origins = stacks[0].whole, []
    scaled = any(layout.size != preparation.shape[:2] for layout in layouts)
    ready = (
        layouts[0].arrange(whole) if unscaled and len(stacks) == 1 and whole is not None else None
    )
    if ready is not None and ready.shape[1:] == preparation.shape:
        pixels = ready
    else:
        pixels, start = allocate((len(shapes), *preparation.shape)), 0
        for stack, layout in zip(stacks, layouts, strict=True):
            for block in stack.blocks():
                converted = value_range.to_uint8(layout.arrange(block))
                pixels[start : start + len(block)] = preparation.apply(converted)
                origins += [content_hashes(converted)] if scaled else []
                start += len(block)

    def reread() -> Iterator[np.ndarray]:
        for stack, layout in zip(stacks, layouts, strict=True):
            own = Preparation(*layout.size, preparation.channels)
            for block in stack.blocks():
                yield from own.apply(value_range.to_uint8(layout.arrange(block)))

    def originals() -> Iterator[Original]:
        for stack, layout in zip(stacks, layouts, strict=True):
            axes = "hw" if len(stack.shape) == 3 else "chw" if layout.channels_first else "hwc"
            yield from (Original(layout.arrange(block), axes) for block in stack.blocks())

    names = [str(position) for position in range(len(pixels))]
    notes = preparation.describe_changes(shapes, colour)
    return Images(
        pixels,
        names,
        preparation,
        notes=tuple(notes),
        origins=np.concatenate(origins) if scaled else None,
        reread=reread if scaled else None,
        originals=originals,
    )


class _Layout:
    """Which axis of a stack is which."""

    def __init__(self, stack: Stack) -> None:
        shape = stack.shape
        if stack.dtype.kind not in "biuf":
            raise InputError(
                f"Pixels must be numbers, but {stack.name} holds {stack.dtype}. "
                "Convert it to integers or floats."
            )
        self.channels_first = len(shape) == 4 and _channel_rank(shape[1]) < _channel_rank(shape[3])
        self.channels = shape[1 if self.channels_first else 3] if len(shape) == 4 else 1
        if problem := self._problem(shape):
            raise InputError(
                "Images must be (count, height, width), with 1, 3 or 4 channels second or last "
                f"if any, but {stack.name} has shape {shape}. {problem}"
            )
        self.count = shape[0]
        self.size = (shape[2], shape[3]) if self.channels_first else (shape[1], shape[2])
        check_image_size(f"Each image of {stack.name}", *self.size)

    def _problem(self, shape: tuple[int, ...]) -> str | None:
        if len(shape) == 2:
            return "Reshape flattened images to their height and width; pass one image as x[None]."
        if 0 in shape:
            return "It is empty."
        if len(shape) not in (3, 4) or self.channels not in (1, 3, 4):
            return "Reshape it, or pick the channels to keep."
        if len(shape) == 3 and shape[2] in (3, 4) and shape[1] > 16:
            return "Pass one colour image as x[None], and grey images this narrow as x[..., None]."
        if len(shape) == 3 and shape[0] == shape[1] < shape[2] / 4:
            return "If the count is last, move it first. If not, pass the array as x[..., None]."
        return None

    def arrange(self, block: np.ndarray) -> np.ndarray:
        """A view of shape (count, height, width, channels)."""
        if block.ndim == 3:
            return block[..., None]
        return np.moveaxis(block, 1, 3) if self.channels_first else block


def _channel_rank(length: int) -> int:
    """Lower for an axis that is likelier to hold the channels. A tie goes to the last axis."""
    return {1: 0, 3: 0, 4: 1}.get(length, 2)


def _colours(block: np.ndarray) -> np.ndarray:
    """An opaque 16-bit alpha says nothing of how many bits the colours use."""
    opaque = block.shape[3] == 4 and block.dtype == np.uint16 and (block[..., 3] == 65535).all()
    return block[..., :3] if opaque else block


def _shared_range(
    stacks: Sequence[Stack], layouts: Sequence[_Layout], request: Request
) -> ValueRange:
    found = [
        np.array([extremes(stack.name, _colours(layout.arrange(b))) for b in stack.blocks()])
        for stack, layout in zip(stacks, layouts, strict=True)
    ]
    dtype = np.result_type(*{stack.dtype for stack in stacks})
    least, greatest = min(part.min() for part in found), max(part.max() for part in found)
    shared = choose_range(dtype, least, greatest, request.value_range, request.recorded_range)
    if request.value_range is None and shared.high > 1:
        for stack, part in zip(stacks, found, strict=True):
            if 0 < part.max() <= 1 < greatest:
                raise InputError(
                    f"The values of {stack.name} reach {part.max():.3g}, but those of the other "
                    f"arrays reach {greatest:.6g}. Bring them to one range, or state the range "
                    "they share with --range LOW HIGH."
                )
    return shared
