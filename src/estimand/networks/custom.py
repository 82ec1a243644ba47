"""The user's own Equinox networks, which take one example at a time, fitted to our interface."""

import math
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from estimand.errors import InputError
from estimand.networks.architectures import Shape, to_planes


class CustomEncoder(eqx.Module):
    """`network(image)` gives the parameters of the posterior, in one array or in several."""

    network: Callable[[Array], Any]

    def __call__(self, images: Array) -> Array:
        parts = jax.tree.leaves(jax.vmap(self.network)(images))
        return jnp.concatenate([part.reshape(len(images), -1) for part in parts], axis=1)

    def count_latents(self, shape: Shape, each: int) -> int:
        (outputs,) = _output_shape(self, shape, "encoder", f"one image of shape {shape}")
        if outputs % each:
            raise InputError(
                f"The encoder must return {each} values for each latent: a mean and a log scale, "
                f"or else a logit for each category. It returned {outputs} in all."
            )
        return outputs // each


class CustomDecoder(eqx.Module):
    """`network(code)` gives an image's locations, or all the planes that the likelihood needs."""

    network: Callable[[Array], Array]
    shape: Shape = eqx.field(static=True)  # (height, width, planes)

    def __call__(self, codes: Array) -> Array:
        planes = to_planes(jax.vmap(self.network)(codes).reshape(len(codes), *self.shape[:2], -1))
        # A plane that the network does not give is left to the likelihood's learnt offset.
        return jnp.pad(planes, ((0, 0), (0, self.shape[2] - planes.shape[1]), (0, 0)))

    def check(self, length: int, channels: int) -> None:
        given = f"one code of {length} values"
        found = _output_shape(jax.vmap(self.network), (length,), "decoder", given)
        height, width, planes = self.shape
        wanted = sorted({(height, width, channels), (height, width, planes)})
        flat = [(math.prod(shape),) for shape in wanted]
        grey = [(height, width), (1, height, width)] if channels == 1 else []
        if found not in wanted + flat + grey:
            raise InputError(
                f"The decoder must return shape {' or '.join(map(str, wanted))}, or that "
                f"flattened; it returned {found}. Put the channels last."
            )


def _output_shape(batched: Any, shape: tuple[int, ...], role: str, given: str) -> tuple[int, ...]:
    try:
        return eqx.filter_eval_shape(batched, jax.ShapeDtypeStruct((2, *shape), "float32")).shape[
            1:
        ]
    except Exception as error:  # Whatever the user's code raises.
        raise InputError(
            f"The {role} must take {given}, and nothing else, but it raised: {error}"
        ) from error
