"""DINOv2 (Oquab et al., 2023): the class token of a vision transformer, from 224x224 pixels."""

import math
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from safetensors.numpy import load_file

from estimand.errors import InputError
from estimand.metrics.features.network import FeatureNetwork
from estimand.metrics.features.resizing import bicubic, cubic_weights
from estimand.metrics.features.running import pretrained
from estimand.metrics.features.weights import file_sha256, from_hub
from estimand.storage import read_json
from estimand.storage.files import must_be_whole
from estimand.training.compiling import compiled
from estimand.training.devices import on_one_cpu

SIDE = 224
FILES = ["config.json", "model.safetensors"]
NAMES_BY_WIDTH = {384: "dinov2-small", 768: "dinov2-base", 1024: "dinov2-large"}
MEAN, DEVIATION = 255 * np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)


class Affine(NamedTuple):
    weight: Any
    bias: Any

    def __call__(self, x: Array) -> Array:
        return x @ self.weight + self.bias[None]


class Block(NamedTuple):
    """The gains and shifts of its norms, and its layer scales, are folded into these."""

    attend: Affine  # To queries, keys and values.
    mix: Affine
    widen: Affine
    narrow: Affine


class Transformer(NamedTuple):
    patches: Any  # (patch, patch, 3, width)
    start: Any  # What each token holds before it sees its patch.
    blocks: list[Block]
    gain: Any
    shift: Any


def dinov2(name: str | None, folder: Path | None = None) -> FeatureNetwork:
    """The model of this name on the hub, or the one in a folder that transformers saved."""
    paths = [folder / file for file in FILES] if folder else from_hub(f"facebook/{name}", FILES)
    if not all(path.is_file() for path in paths):
        raise InputError(
            f"The weights of DINOv2 are a folder that holds {' and '.join(FILES)}; {folder} is "
            "not one. For Inception's weights, pass --features inception too."
        )
    config = read_json(paths[0])
    with must_be_whole(paths[0]):
        kind = config["model_type"], config.get("hidden_act"), config.get("use_swiglu_ffn", False)
    if kind != ("dinov2", "gelu", False):
        raise InputError(
            f"Wanted a DINOv2 without registers or SwiGLU, but {paths[0]} describes another "
            f"model ({kind[0]}). Use facebook/dinov2-small, -base or -large."
        )
    with must_be_whole(paths[0]):
        heads, epsilon = int(config["num_attention_heads"]), float(config["layer_norm_eps"])
        found = NAMES_BY_WIDTH.get(config["hidden_size"], "dinov2")
    if name not in (None, found):
        raise InputError(f"Wanted {name}, but {folder} holds {found}. Leave --features out.")
    with must_be_whole(paths[1]):
        model = _fold(load_file(paths[1]), config["num_hidden_layers"], heads)
    recipe = {
        "network": found,
        "weights_sha256": file_sha256(paths[1]),
        "heads": heads,
        "resize": f"bicubic to {SIDE}x{SIDE}, uncropped",
    }
    return pretrained(partial(_forward, heads, epsilon), model, recipe, partial(bicubic, side=SIDE))


def _fold(stored: dict[str, np.ndarray], depth: int, heads: int) -> Transformer:
    def get(name: str) -> np.ndarray:
        return stored[name].astype(np.float32, copy=False)

    def after_norm(norm: str, layer: str, scale: float = 1.0) -> Affine:
        weight = get(f"{layer}.weight").T * np.float32(scale)
        bias = get(f"{layer}.bias") * np.float32(scale) + get(f"{norm}.bias") @ weight
        return Affine(get(f"{norm}.weight")[:, None] * weight, bias)

    def scaled(layer: str, scale: str) -> Affine:
        return Affine(get(f"{layer}.weight").T * get(scale), get(f"{layer}.bias") * get(scale))

    def block(at: str) -> Block:
        parts = [
            after_norm(f"{at}.norm1", f"{at}.attention.attention.{part}", scale)
            for part, scale in (("query", math.sqrt(heads / width)), ("key", 1), ("value", 1))
        ]
        return Block(
            Affine(*(np.concatenate(side, axis=-1) for side in zip(*parts, strict=True))),
            scaled(f"{at}.attention.output.dense", f"{at}.layer_scale1.lambda1"),
            after_norm(f"{at}.norm2", f"{at}.mlp.fc1"),
            scaled(f"{at}.mlp.fc2", f"{at}.layer_scale2.lambda1"),
        )

    patches = get("embeddings.patch_embeddings.projection.weight").transpose(2, 3, 1, 0)
    own, places = np.split(get("embeddings.position_embeddings")[0], [1])
    width, grid = own.shape[1], math.isqrt(len(places))
    resize = cubic_weights(grid, SIDE // len(patches))
    places = np.kron(resize, resize) @ places + get("embeddings.patch_embeddings.projection.bias")
    start = np.concatenate([own + get("embeddings.cls_token")[0], places], dtype=np.float32)
    blocks = [block(f"encoder.layer.{at}") for at in range(depth)]
    return Transformer(patches, start, blocks, get("layernorm.weight"), get("layernorm.bias"))


def _forward(heads: int, epsilon: float, model: Transformer, pixels: np.ndarray) -> Array:
    """Block by block: all but the last share one compiled program."""
    tokens = _tokens(model.patches, model.start, pixels)
    for block in model.blocks[:-1]:
        tokens = _compiled_block(block, tokens, heads, epsilon, tokens.shape[1])
    return _class_token(model.blocks[-1], model.gain, model.shift, tokens, heads, epsilon)


@compiled
def _tokens(patches: Array, start: Array, pixels: Array) -> Array:
    count, side, width = len(pixels), len(patches), start.shape[1]
    values = (pixels - MEAN[None, None, None]) / DEVIATION[None, None, None]
    cut = values.reshape(-1, side, SIDE // side, side * 3).swapaxes(1, 2)
    seen = cut.reshape(-1, side * side * 3) @ patches.reshape(-1, width)
    return start[None] + jnp.pad(seen.reshape(count, -1, width), ((0, 0), (1, 0), (0, 0)))


def _block(block: Block, tokens: Array, heads: int, epsilon: float, kept: int) -> Array:
    """The first `kept` tokens after this block."""
    count, length, width = tokens.shape
    joined = block.attend(_standard(tokens.reshape(-1, width), epsilon))
    split = joined.reshape(count, length, 3, heads, -1).transpose(2, 0, 3, 1, 4)
    queries, keys, values = jnp.unstack(split.reshape(3, count * heads, length, -1))
    # A head at a time is nearly twice as fast on a CPU, where its scores stay in the cache.
    together = None if on_one_cpu() else count * heads
    found = jax.lax.map(_attend, (queries[:, :kept], keys, values), batch_size=together)
    found = found.reshape(count, heads, kept, -1).swapaxes(1, 2).reshape(-1, width)
    x = tokens[:, :kept].reshape(-1, width) + block.mix(found)
    hidden = block.widen(_standard(x, epsilon))
    hidden = hidden * (0.5 + 0.5 * jax.lax.erf(hidden * math.sqrt(0.5)))
    return (x + block.narrow(hidden)).reshape(count, kept, width)


_compiled_block = compiled(_block)


@compiled
def _class_token(
    block: Block, gain: Array, shift: Array, tokens: Array, heads: int, epsilon: float
) -> Array:
    token = _block(block, tokens, heads, epsilon, kept=1)[:, 0]
    return _standard(token, epsilon) * gain[None] + shift[None]


def _attend(head: tuple[Array, Array, Array]) -> Array:
    queries, keys, values = head
    scores = queries @ keys.T
    weights = jnp.exp(scores - scores.max(axis=1, keepdims=True))
    return weights @ values / weights.sum(axis=1, keepdims=True)


def _standard(x: Array, epsilon: float) -> Array:
    x = x - x.mean(axis=1, keepdims=True)
    return x * jax.lax.rsqrt((x * x).mean(axis=1, keepdims=True) + epsilon)
