"""Our layers as PyTorch's, with the same weights."""

import numpy as np
import torch
from torch import nn

from estimand.networks import architectures, convolution, layers


class Function(nn.Module):
    def __init__(self, function, *modules):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(modules)

    def forward(self, x):
        return self.function(x)


def mirror(layer):
    """Images are channels-first inside, as PyTorch's convolutions want them."""
    match layer:
        case layers.Stack():
            return nn.Sequential(*map(mirror, layer.layers))
        case layers.Activation():
            return nn.SiLU()
        case layers.Linear():
            return _loaded(nn.Linear(*layer.weight.shape), layer.weight.T, layer.bias)
        case layers.Residual():
            body = nn.Sequential(nn.SiLU(), mirror(layer.inner), nn.SiLU(), mirror(layer.outer))
            return Function(lambda x: x + body(x), body)
        case layers.Reshape(shape=(-1,)):
            return Function(lambda x: x.permute(0, 2, 3, 1).flatten(1))
        case layers.Reshape(shape=shape) if len(shape) == 3:
            return Function(lambda x: x.reshape(len(x), *shape).permute(0, 3, 1, 2))
        case layers.Reshape(shape=shape):
            return Function(lambda x: x.reshape(len(x), *shape))
        case architectures.Pad(multiple=m):
            return Function(
                lambda x: nn.functional.pad(x, (0, -x.shape[3] % m, 0, -x.shape[2] % m))
            )
        case architectures.CropToPlanes(height=height, width=width):
            return Function(lambda x: x[:, :, :height, :width].flatten(2))
        case convolution.Downsample() | convolution.Upsample():
            s, coarse = layer.stride, layer.weight.shape[1] // 2
            kernel = layer.weight.reshape(2 * s, s, -1, 2, coarse).transpose(4, 2, 0, 3, 1)
            kernel = kernel.reshape(coarse, -1, 2 * s, 2 * s)
            if isinstance(layer, convolution.Downsample):
                return _loaded(
                    nn.Conv2d(kernel.shape[1], coarse, 2 * s, s, s // 2), kernel, layer.bias
                )
            module = nn.ConvTranspose2d(coarse, kernel.shape[1], 2 * s, s, s // 2)
            return _loaded(module, kernel, layer.bias)
    raise TypeError(layer)


def _loaded(module, weight, bias):
    with torch.no_grad():
        module.weight.copy_(torch.tensor(np.array(weight)))
        module.bias.copy_(torch.tensor(np.array(bias)))
    return module
