"""The built-in networks again, in exact arithmetic.

They are written out, and not derived from the layers' own code, because that is free to change
the order of its operations, and stored files depend on the order here.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, cast

import numpy as np

from estimand.compression.arithmetic import factor, product, sigmoid
from estimand.models.latent import Standardised
from estimand.networks.architectures import CropToPlanes, Pad
from estimand.networks.convolution import Downsample, Upsample
from estimand.networks.layers import Activation, Linear, Reshape, Residual, Stack
from estimand.networks.patches import PatchDecoder, PatchEncoder, cut, paste

Function = Callable[[np.ndarray], np.ndarray]


def exact(layer: Any) -> Function:
    """What `layer` computes, for weights that are float64 NumPy arrays."""
    match layer:
        case Stack():
            steps = [exact(part) for part in layer.layers]
            return lambda x: reduce(lambda value, step: step(value), steps, x)
        case Standardised():
            network = exact(layer.network)
            return lambda x: network((x - layer.centre) / layer.spread)
        case Residual():
            inner, outer = exact(layer.inner), exact(layer.outer)
            return lambda x: x + outer(_silu(inner(_silu(x))))
        case Linear():
            times = _times(layer.weight)
            return lambda x: times(x) + layer.bias
        case Downsample():
            return partial(_downsample, layer, _times(layer.weight))
        case Upsample():
            return partial(_upsample, layer, _times(layer.weight.T))
        case PatchEncoder():
            return _patch_encoder(layer)
        case PatchDecoder():
            return _patch_decoder(layer)
        case Pad():
            return lambda x: _pad(x, *((0, -side % layer.multiple) for side in x.shape[1:3]))
        case Activation():
            return _silu
        case Reshape() | CropToPlanes():  # They only move values.
            return cast(Function, layer)
    raise TypeError(f"{type(layer).__name__} has no exact form.")


def _times(matrix: Any) -> Function:
    return partial(product, matrix=factor(matrix, 0))


def _silu(x: np.ndarray) -> np.ndarray:
    return x * sigmoid(x)


def _pad(x: np.ndarray, *margins: tuple[int, int]) -> np.ndarray:
    return np.pad(x, ((0, 0), *margins, (0, 0)))


def _downsample(layer: Any, times: Function, x: np.ndarray) -> np.ndarray:
    stride, margin = layer.stride, (layer.stride // 2,) * 2
    count, height, width = len(x), x.shape[1] // stride, x.shape[2] // stride
    rows = _pad(x, margin, margin).reshape(count, height + 1, stride, width + 1, -1).swapaxes(2, 3)
    strips = np.concatenate([rows[:, :-1], rows[:, 1:]], axis=3)
    left, right = np.split(times(strips.reshape(count, height, width + 1, -1)), 2, axis=-1)
    return left[:, :, :-1] + right[:, :, 1:] + layer.bias


def _upsample(layer: Any, times: Function, x: np.ndarray) -> np.ndarray:
    (count, height, width, _), stride, margin = x.shape, layer.stride, layer.stride // 2
    halves = np.concatenate([_pad(x, (0, 0), (0, 1)), _pad(x, (0, 0), (1, 0))], axis=-1)
    top, bottom = np.split(times(halves), 2, axis=-1)
    rows = _pad(top, (0, 1), (0, 0)) + _pad(bottom, (1, 0), (0, 0))
    rows = rows.reshape(count, height + 1, width + 1, stride, -1).swapaxes(2, 3)
    fine = rows.reshape(count, (height + 1) * stride, (width + 1) * stride, -1)
    return fine[:, margin:-margin, margin:-margin] + layer.bias


def _patch_encoder(layer: Any) -> Function:
    network, analyse, whiten = exact(layer.network), _times(layer.analysis), _times(layer.whitening)

    def encode(images: np.ndarray) -> np.ndarray:
        means = whiten(analyse(cut(images, layer.side, np)).reshape(len(images), -1))
        cells = network(images).reshape(len(images), -1, 2, layer.analysis.shape[1])
        shifts, log_scales = (cells[:, :, part].reshape(means.shape) for part in (0, 1))
        return np.hstack([means + shifts, layer.log_scales + log_scales])

    return encode


def _patch_decoder(layer: Any) -> Function:
    network, colour, draw = exact(layer.network), _times(layer.colouring), _times(layer.synthesis)

    def decode(codes: np.ndarray) -> np.ndarray:
        coefficients = colour(codes)
        patches = draw(coefficients.reshape(-1, len(layer.synthesis)))
        planes = network(coefficients)
        planes[:, : layer.shape[2]] += paste(patches, layer.side, layer.shape)
        return planes

    return decode
