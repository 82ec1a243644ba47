"""Bits-back coding (Townsend et al., 2019), in which an image costs its negative ELBO.

Each code is drawn from its posterior by popping bits that were stored before. The reader, once it
has the image, finds the same posterior and gets those bits back. The same trick draws the prior's
component, so that it costs nothing.
"""

from collections.abc import Callable, Iterator

import numpy as np

from estimand.compression.coder import Coder
from estimand.compression.tables import Tables

BLOCK_VALUES, LARGEST_BLOCK = 1 << 16, 64
Advance = Callable[[float], None]  # It is told the share that is done.


def encode(tables: Tables, pixels: np.ndarray, advance: Advance) -> np.ndarray:
    """uint8 images to 32-bit words."""
    coder = Coder.on_noise(LARGEST_BLOCK * (tables.latents + 64))
    for block in _blocks(len(pixels), tables.values):
        images = pixels[block] // (255 // (tables.levels - 1))
        planes = images.reshape(len(images), -1, tables.shape[2]).swapaxes(1, 2)
        codes = coder.pop(tables.posterior(planes))
        components = coder.pop(tables.components_given(codes))
        outputs = tables.decode(codes)
        for channel in reversed(range(tables.shape[2])):
            coder.push(tables.channel(outputs, planes[:, :channel]), planes[:, channel])
        coder.push(tables.prior(components), codes)
        coder.push(tables.components(len(images)), components)
        advance(block.stop / len(pixels))
    return coder.words


def decode(tables: Tables, words: np.ndarray, pixels: np.ndarray, advance: Advance) -> None:
    """Fill `pixels`, by undoing each step of `encode`."""
    coder, (height, width, channels) = Coder(words), tables.shape
    for block in reversed(list(_blocks(len(pixels), tables.values))):
        count = block.stop - block.start
        components = coder.pop(tables.components(count))
        codes = coder.pop(tables.prior(components))
        outputs, planes = tables.decode(codes), np.empty((count, channels, height * width), "u1")
        for channel in range(channels):
            levels = coder.pop(tables.channel(outputs, planes[:, :channel]))
            planes[:, channel] = levels.reshape(count, -1)
        coder.push(tables.components_given(codes), components)
        coder.push(tables.posterior(planes), codes)
        images = planes.swapaxes(1, 2).reshape(count, *tables.shape)
        pixels[block] = images * (255 // (tables.levels - 1))
        advance(1 - block.start / len(pixels))


def _blocks(count: int, values: int) -> Iterator[slice]:
    """A block draws all its codes at once, so blocks grow as there are bits to draw them from."""
    done = 0
    while done < count:
        size = max(1, min(done // 8, LARGEST_BLOCK, BLOCK_VALUES // values, count - done))
        yield slice(done, done + size)
        done += size
