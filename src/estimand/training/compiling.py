"""Compiling a function once, and running it over any number of rows."""

from collections.abc import Callable
from functools import cache, wraps
from operator import itemgetter
from typing import Any

import equinox as eqx
import jax
import numpy as np

from estimand.training.devices import on_one_cpu

# LLVM keeps to 256 bits unless told. A lower optimisation level would compile sooner, but its code
# for padding reads outside the array, and now and then crashes.
CPU_OPTIONS: dict[str, Any] = {"xla_cpu_prefer_vector_width": 512}


def image_options() -> dict[str, Any]:
    """They keep `layers.written_out`, which JAX before 0.12 would drop before it could matter."""
    on_cpu = jax.default_backend() == "cpu"
    return CPU_OPTIONS | ({"xla_disable_hlo_passes": "cse_barrier_expander"} if on_cpu else {})


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """`jax.jit` with our options, taking every argument that is not an array as static."""

    def flat(arrays: list[Any], others: tuple[Any, ...], structure: Any) -> Any:
        leaves = [
            other if array is None else array for array, other in zip(arrays, others, strict=True)
        ]
        # A GPU would round each factor to 10 bits, and a run's figures would depend on the device.
        with jax.default_matmul_precision(None if jax.default_backend() == "cpu" else "highest"):
            return function(*structure.unflatten(leaves))

    # Not yet: asking for the backend at import would start it.
    jitted = cache(lambda: jax.jit(flat, static_argnums=(1, 2), compiler_options=image_options()))

    @wraps(function)
    def call(*arguments: Any) -> Any:
        leaves, structure = jax.tree.flatten(arguments)
        arrays, others = eqx.partition(leaves, eqx.is_array)
        return jitted()(arrays, tuple(others), structure)

    return call


def seeded_key(*numbers: int) -> jax.Array:
    """A key that depends on all of `numbers`, made without compiling anything."""
    words = np.random.SeedSequence(numbers).generate_state(2)
    return jax.random.wrap_key_data(jax.device_put(words), impl="threefry2x32")


def noise_key(*numbers: int) -> jax.Array:
    """A `seeded_key` for the noise of a loss or a bound, whose draws a CPU compiles far sooner.

    It has 32 bits, so two steps of a long run may share their noise, which biases nothing.
    """
    if not on_one_cpu():  # JAX before 0.12 cannot share Philox out over devices.
        return seeded_key(*numbers)
    word = np.random.SeedSequence(numbers).generate_state(1)
    return jax.random.wrap_key_data(jax.device_put(word), impl="philox2x32")


def in_blocks(function: Callable[[Any, np.ndarray], Any], rows: Any, size: int) -> Any:
    """Join `function(block, number)` over blocks of `rows`, a pytree, along the first axis.

    The last block is filled out, so that every block has the shape that was compiled.
    """
    joined: Any = None
    count = len(jax.tree.leaves(rows)[0])
    for number, start in enumerate(range(0, count, size)):
        chosen = np.minimum(np.arange(start, start + size), count - 1)
        block = jax.tree.map(itemgetter(chosen), rows)
        result = jax.tree.map(np.asarray, function(block, np.asarray(number, np.int32)))
        if joined is None:
            joined = jax.tree.map(lambda a: np.empty((count, *a.shape[1:]), a.dtype), result)
        for whole, part in zip(jax.tree.leaves(joined), jax.tree.leaves(result), strict=True):
            whole[start : start + size] = part[: count - start]
    return joined
