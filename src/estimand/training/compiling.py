"""Compiling a function once, and running it over any number of rows."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import numpy as np

# LLVM keeps to 256-bit vectors unless told, even on a processor that has wider ones.
CPU_OPTIONS = {"xla_cpu_prefer_vector_width": 512}


def compiled(function: Callable[..., Any], donate: Any = "none") -> Callable[..., Any]:
    """`equinox.filter_jit`, with our options for this function alone."""
    return eqx.filter_jit(function, donate=donate, compiler_options=CPU_OPTIONS)


def seeded_key(*numbers: int) -> jax.Array:
    """A key that depends on all of `numbers`, made without compiling anything."""
    words = np.random.SeedSequence(numbers).generate_state(2)
    return jax.random.wrap_key_data(words, impl="threefry2x32")


def in_blocks(
    function: Callable[[np.ndarray, np.ndarray], Any], rows: np.ndarray, size: int
) -> Any:
    """Join `function(block, number)` over blocks of `rows`, along the first axis.

    The last block is filled out, so that every block has the shape that was compiled.
    """
    joined: Any = None
    for number, start in enumerate(range(0, len(rows), size)):
        block = rows[np.minimum(np.arange(start, start + size), len(rows) - 1)]
        result = jax.device_get(function(block, np.asarray(number, np.int32)))
        if joined is None:
            joined = jax.tree.map(lambda a: np.empty((len(rows), *a.shape[1:]), a.dtype), result)
        for whole, part in zip(jax.tree.leaves(joined), jax.tree.leaves(result), strict=True):
            whole[start : start + size] = part[: len(rows) - start]
    return joined
