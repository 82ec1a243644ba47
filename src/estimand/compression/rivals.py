"""What the usual lossless formats need for the same images."""

import bz2
import io
import lzma
from typing import Any

import numpy as np
from PIL import Image

from estimand.estimate import Estimate

UNIT = "bits/dim"


def rival_figures(pixels: np.ndarray, binary: bool) -> dict[str, Estimate]:
    """PNG and WebP take a file an image. bz2 and xz take all at once, and binary ones as bits."""
    planes = pixels[..., 0] if pixels.shape[3] == 1 else pixels
    pictures = [Image.fromarray(one > 0 if binary and one.ndim == 2 else one) for one in planes]
    raw = (np.packbits(pixels) if binary else pixels).tobytes()

    def singly(form: str, **options: Any) -> Estimate:
        sizes = []
        for picture in pictures:
            picture.save(file := io.BytesIO(), form, **options)
            sizes.append(8 * file.tell() / pixels[0].size)
        return Estimate.of_mean(np.array(sizes), UNIT)

    return {
        "png_bits_per_dim": singly("PNG", optimize=True),
        "webp_bits_per_dim": singly("WEBP", lossless=True),
        "bz2_bits_per_dim": Estimate(8 * len(bz2.compress(raw)) / pixels.size, None, UNIT),
        "xz_bits_per_dim": Estimate(8 * len(lzma.compress(raw)) / pixels.size, None, UNIT),
    }
