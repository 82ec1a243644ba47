"""Resizings, among them those that published scores were made with."""

import numpy as np
from PIL import Image


def bicubic(image: np.ndarray, side: int) -> np.ndarray:
    """Pillow's, which antialiases, and rounds to uint8."""
    picture = Image.fromarray(image[..., 0] if image.shape[2] == 1 else image)
    return np.asarray(picture.resize((side, side), Image.Resampling.BICUBIC).convert("RGB"))


def bicubic_unrounded(image: np.ndarray, side: int) -> np.ndarray:
    """clean-fid's: the same, a channel at a time in float32, and clipped."""
    planes = [
        np.asarray(Image.fromarray(plane).resize((side, side), Image.Resampling.BICUBIC))
        for plane in np.moveaxis(image, 2, 0).astype(np.float32, order="C")
    ]
    return _in_colour(np.stack(planes, axis=-1).clip(0, 255))


def bilinear_from_corner(image: np.ndarray, side: int) -> np.ndarray:
    """TensorFlow 1's, which torch-fidelity keeps: no half-pixel offset, and no antialiasing."""
    for axis in (1, 0):
        length = image.shape[axis]
        source = np.arange(side, dtype=np.float32) * np.float32(length / side)
        below = source.astype(int)
        low, high = (
            image.take(at, axis).astype(np.float32, copy=False)
            for at in (below, np.minimum(below + 1, length - 1))
        )
        share = (source - np.floor(source)).reshape(-1, *[1] * (2 - axis))
        image = low + (high - low) * share
    return _in_colour(image)


def cubic_weights(length: int, new_length: int) -> np.ndarray:
    """The matrix of PyTorch's bicubic interpolation along one axis, which does not antialias."""
    source = (np.arange(new_length) + 0.5) * length / new_length - 0.5
    taps = np.floor(source)[:, None] + np.arange(-1, 3)
    gap, slope = np.abs(source[:, None] - taps), -0.75
    near, far = np.polyval([slope + 2, -slope - 3, 0, 1], gap), np.polyval([1, -5, 8, -4], gap)
    chosen = taps.clip(0, length - 1)[..., None] == np.arange(length)
    return np.einsum("nt,ntl->nl", np.where(gap <= 1, near, slope * far), chosen)


def area_weights(length: int, new_length: int) -> np.ndarray:
    """The matrix that averages one axis over `new_length` equal spans."""
    edges, cells = np.linspace(0, length, new_length + 1)[:, None], np.arange(length)
    overlap = (np.minimum(edges[1:], cells + 1) - np.maximum(edges[:-1], cells)).clip(0)
    return (overlap * new_length / length).astype(np.float32)


def _in_colour(image: np.ndarray) -> np.ndarray:
    return np.broadcast_to(image, (*image.shape[:2], 3))
