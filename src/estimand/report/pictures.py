"""Pictures that travel inside the page."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

GAP = 2


@dataclass(frozen=True)
class Picture:
    png: bytes
    description: str
    width: int | None = None  # In CSS pixels, for images that must be enlarged without smoothing.
    legend: Sequence[
        tuple[str, str]
    ] = ()  # (colour, text). As HTML, text keeps any script or sign.

    @property
    def address(self) -> str:
        return "data:image/png;base64," + base64.b64encode(self.png).decode()


def image_grid(images: np.ndarray, description: str) -> Picture:
    """uint8 images of shape (rows, columns, height, width, channels), with clear gaps between."""
    rows, columns, height, width, _ = images.shape
    cells = np.zeros((rows, height + GAP, columns, width + GAP, 4), np.uint8)
    cells[:, :height, :, :width, :3] = images.swapaxes(1, 2)
    cells[:, :height, :, :width, 3] = 255
    sheet = cells.reshape(rows * (height + GAP), columns * (width + GAP), 4)[:-GAP, :-GAP]
    png = io.BytesIO()
    Image.fromarray(sheet).save(png, "PNG")
    return Picture(png.getvalue(), description, sheet.shape[1] * max(2, 56 // max(height, width)))
