"""Spectral normalisation (Miyato et al., 2018): each layer divided by its largest stretch."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from estimand.networks.layers import is_layer_weight


def first_directions(network: Any) -> list[np.ndarray]:
    """Where each layer's power iteration starts."""
    weights = [leaf for path, leaf in jax.tree.leaves_with_path(network) if is_layer_weight(path)]
    return [np.full(w.shape[1], w.shape[1] ** -0.5, np.float32) for w in weights]


def spectrally_normalised(network: Any, directions: list[Array]) -> tuple[Any, list[Array]]:
    """The network, and the directions after one more power iteration."""
    turned: list[Array] = []

    def divide(path: Any, weight: Array) -> Array:
        if not is_layer_weight(path):
            return weight
        image = weight @ directions[len(turned)]
        back = jax.lax.stop_gradient(image @ weight)
        turned.append(back / (jnp.linalg.norm(back) + 1e-20))
        return weight / jnp.sqrt(image @ image + 1e-20)

    return jax.tree.map_with_path(divide, network), turned
