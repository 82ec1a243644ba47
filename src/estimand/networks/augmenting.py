"""Random changes to a batch of images that leave what they show alone."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.ndimage import map_coordinates


def shifted_and_cut(key: Array, images: Array) -> Array:
    """Moved by up to an eighth, with a box blanked (Zhao et al., 2020). It is linear in them."""
    count, *sides, _ = images.shape
    draws = jax.random.uniform(key, (2, 2, count, 1), jnp.float32)
    moves, spans = [], []
    for side, (shift, centre) in zip(sides, draws, strict=True):
        places = jnp.arange(side, dtype=jnp.float32)[None]
        source = places + jnp.floor(shift * (2 * (side // 8) + 1)) - side // 8
        moves.append((source[:, :, None] == places[:, None]).astype(jnp.float32))
        spans.append(jnp.abs(places + 0.5 - centre * side) < side // 5)
    # As products, whose gradients are products too. A gather's would be a slow scatter.
    moved = jnp.einsum("nah,nhwc,nbw->nabc", moves[0], images, moves[1])
    return moved * ~(spans[0][:, :, None, None] & spans[1][:, None, :, None])


def warped(key: Array, images: Array) -> Array:
    """Turned, scaled, sheared and moved a little. Not for taking gradients through."""
    count, height, width, _ = images.shape
    draws = jax.random.uniform(key, (count, 2, 3), jnp.float32, -1, 1)
    maps = jnp.eye(2, 3)[None] + draws * jnp.array([[[0.2, 0.25, 0.16], [0.25, 0.2, 0.16]]])
    half = jnp.array([height - 1, width - 1], jnp.float32)[:, None, None] / 2
    grid = jnp.stack(
        [*jnp.meshgrid(*(jnp.linspace(-1, 1, n) for n in (height, width)), indexing="ij")]
    )

    def one(image: Array, matrix: Array) -> Array:
        moved = (matrix[:, :2, None, None] * grid[None]).sum(axis=1) + matrix[:, 2, None, None]
        places = list((moved + 1) * half)
        return jax.vmap(lambda plane: map_coordinates(plane, places, 1, "nearest"), 2, 2)(image)

    return jax.vmap(one)(images, maps.astype(jnp.float32))
