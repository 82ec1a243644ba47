"""The Inception network of 2015-12-05, which published FID, KID and Inception Scores use."""

from collections.abc import Callable, Mapping
from functools import partial, reduce
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from estimand.errors import InputError, check_choice
from estimand.metrics.features.checkpoints import read_checkpoint
from estimand.metrics.features.network import FeatureNetwork
from estimand.metrics.features.resizing import bicubic_unrounded, bilinear_from_corner
from estimand.metrics.features.running import pretrained
from estimand.metrics.features.weights import file_sha256, from_address
from estimand.networks.layers import product
from estimand.training.compiling import compiled

ADDRESS = (
    "https://github.com/toshas/torch-fidelity/releases/download/v0.2.0/"
    "weights-inception-2015-12-05-6726825d.pth"
)
SHA256 = "6726825d0af5f729cebd5821db510b11b1cfad8faad88a03f1befd49fb9129b2"
SIDE, NORM_EPSILON = 299, 1e-3
# For each resizing: how it is done, and what its Frechet and kernel distances are published as.
RESIZINGS = {
    "torch-fidelity": (bilinear_from_corner, {"frechet": "FID", "kernel": "KID"}),
    "clean-fid": (bicubic_unrounded, {"frechet": "clean-FID", "kernel": "clean-KID"}),
}


class Convolution(NamedTuple):
    """With its batch norm folded in."""

    kernel: Any  # (height, width, inputs, outputs)
    bias: Any

    def linear(self, x: Array, stride: int = 1, padded: bool = True) -> Array:
        """Without the bias and the ReLU."""
        if self.kernel.shape[:2] == (1, 1):
            return product(x, self.kernel[0, 0])
        padding, layout = "SAME" if padded else "VALID", ("NHWC", "HWIO", "NHWC")
        return jax.lax.conv_general_dilated(
            x, self.kernel, (stride, stride), padding, dimension_numbers=layout
        )

    def finish(self, x: Array) -> Array:
        return jax.nn.relu(x + self.bias[None, None, None])

    def __call__(self, x: Array, stride: int = 1, padded: bool = True) -> Array:
        return self.finish(self.linear(x, stride, padded))


Layers = Mapping[str, Convolution]


def inception(
    weights: Path | None = None, resize: str | None = None, sha256: str | None = None
) -> FeatureNetwork:
    """`weights` must have the published SHA-256, or else the stated one."""
    check_choice("resize", resize := resize or "torch-fidelity", RESIZINGS)
    path = weights or from_address(ADDRESS, SHA256)
    if not path.is_file():
        raise InputError(f"There is no file {path}. Inception's weights are the file {ADDRESS}.")
    if (found := file_sha256(path)) != (wanted := (sha256 or SHA256).lower()):
        raise InputError(
            f"{path} has the SHA-256 {found}, but {wanted} was wanted. Download {ADDRESS} again. "
            "To use other weights on purpose, state their hash with --sha256; the scores are then "
            "not comparable with published ones."
        )
    stored = read_checkpoint(path)
    try:
        parts = {name: _fold(stored, f"{name}.") for name in ("Conv2d", *STAGES)}
        classes = stored["fc.weight"].astype(np.float32).T
    except KeyError as error:
        raise InputError(f"{path} is not Inception: it lacks {error}. Use {ADDRESS}.") from error
    resizing, names = RESIZINGS[resize]
    recipe = {"network": "inception", "weights_sha256": found, "resize": resize}
    return pretrained(
        _forward,
        parts,
        recipe | ({"published_as": names} if found == SHA256 else {}),
        partial(resizing, side=SIDE),
        classify=lambda features: features @ classes,  # Published scores leave the bias out.
    )


def _fold(stored: dict[str, np.ndarray], prefix: str) -> Layers:
    prefix = prefix.replace("Conv2d.", "Conv2d_")
    layers = {}
    for name in stored:
        if name.startswith(prefix) and (layer := name.removesuffix(".conv.weight")) != name:
            gain, shift, mean, variance = (
                stored[f"{layer}.bn.{part}"].astype(np.float32)
                for part in ("weight", "bias", "running_mean", "running_var")
            )
            scale = gain / np.sqrt(variance + NORM_EPSILON)
            kernel = stored[name].astype(np.float32).transpose(2, 3, 1, 0) * scale
            layers[layer.removeprefix(prefix)] = Convolution(kernel, shift - mean * scale)
    if not layers:
        raise KeyError(prefix)
    return layers


def _forward(parts: dict[str, Layers], pixels: np.ndarray) -> Array:
    """Stage by stage, so that stages of one shape share a compiled program."""
    x = _stem(parts["Conv2d"], pixels)
    for name, stage in STAGES.items():
        x = stage(parts[name], x)
    return np.asarray(x).mean(axis=(1, 2))


@compiled
def _stem(layers: Layers, pixels: Array) -> Array:
    x = layers["1a_3x3"]((pixels - 128) / 128, stride=2, padded=False)
    x = _shrink(layers["2b_3x3"](layers["2a_3x3"](x, padded=False)))
    return _shrink(layers["4a_3x3"](layers["3b_1x1"](x), padded=False))


@compiled
def _mix(layers: Layers, x: Array, pool: str = "mean") -> Array:
    """Branches that keep the size of the grid."""
    pooled = layers["branch_pool"]
    if pool == "max":
        last = pooled(reduce(jnp.maximum, _windows(x)))  # x is never negative.
    else:  # The mean is taken after the projection, with which it commutes, on fewer channels.
        projected, inside = pooled.linear(x), jnp.ones_like(x[:1, :, :, :1])
        total, count = (reduce(jnp.add, _windows(part)) for part in (projected, inside))
        last = pooled.finish(total / count)
    branches = [_branch(layers, names, x) for names in _branches(layers)]
    return jnp.concatenate([*branches, last], axis=-1)


@compiled
def _halve(layers: Layers, x: Array) -> Array:
    """Branches that each end in a stride of two."""
    branches = [
        layers[last](_branch(layers, names, x), stride=2, padded=False)
        for *names, last in _branches(layers)
    ]
    return jnp.concatenate([*branches, _shrink(x)], axis=-1)


def _branches(layers: Layers) -> list[list[str]]:
    """The names of each branch's layers. The shorter a branch, the earlier its outputs lie."""
    branches: dict[str, list[str]] = {}
    for name in sorted(layers.keys() - {"branch_pool"}):
        branches.setdefault(name.partition("_")[0], []).append(name)
    return sorted(branches.values(), key=len)


def _branch(layers: Layers, names: list[str], x: Array) -> Array:
    """One layer after another, but for a last pair, a and b, that lie side by side."""
    for name in names:
        if name.endswith("a"):
            return jnp.concatenate([layers[name](x), layers[name[:-1] + "b"](x)], axis=-1)
        x = layers[name](x)
    return x


def _shrink(x: Array) -> Array:
    return reduce(jnp.maximum, _windows(x, stride=2, margin=0))


def _windows(x: Array, stride: int = 1, margin: int = 1) -> list[Array]:
    """For each place in a 3x3 window, what lies there as the window moves over `x`."""
    x = jnp.pad(x, [(0, 0), (margin, margin), (margin, margin), (0, 0)])
    span = x.shape[1] - 2
    return [
        x[:, top : top + span : stride, left : left + span : stride]
        for top, left in np.ndindex(3, 3)
    ]


STAGES: dict[str, Callable[[Layers, Array], Array]] = {
    **dict.fromkeys(("Mixed_5b", "Mixed_5c", "Mixed_5d"), _mix),
    "Mixed_6a": _halve,
    **dict.fromkeys(("Mixed_6b", "Mixed_6c", "Mixed_6d", "Mixed_6e"), _mix),
    "Mixed_7a": _halve,
    "Mixed_7b": _mix,
    "Mixed_7c": lambda layers, x: _mix(layers, x, "max"),
}
