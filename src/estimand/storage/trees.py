"""The arrays of a pytree, keyed by name: a reordered field can never take another's weights."""

from collections.abc import Mapping
from typing import Any, TypeVar

import equinox as eqx
import jax
import numpy as np

from estimand.errors import InputError

Tree = TypeVar("Tree")


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")


def named_arrays(tree: Any) -> dict[str, np.ndarray]:
    leaves = jax.tree.leaves_with_path(tree)
    return {_name(path): np.asarray(leaf) for path, leaf in leaves if eqx.is_array(leaf)}


def with_named_arrays(tree: Tree, arrays: Mapping[str, np.ndarray]) -> Tree:
    """`tree`, with each array replaced by the stored one of the same name and shape."""
    wanted = {name: array.shape for name, array in named_arrays(tree).items()}
    stored = {name: array.shape for name, array in arrays.items()}
    if wanted != stored:
        name = min(n for n in wanted.keys() | stored.keys() if wanted.get(n) != stored.get(n))
        raise InputError(
            f"The stored weights do not fit the model: {name} is {stored.get(name, 'absent')} in "
            f"the file and {wanted.get(name, 'absent')} in the model. Pass the networks that the "
            "run was trained with, or restore the file from a copy."
        )
    return filled_by_name(tree, arrays)


def filled_by_name(tree: Tree, arrays: Mapping[str, np.ndarray]) -> Tree:
    """`tree`, with each array replaced by the stored one of the same name, whatever its shape."""
    return jax.tree.map_with_path(
        lambda path, leaf: arrays[_name(path)] if eqx.is_array(leaf) else leaf, tree
    )
