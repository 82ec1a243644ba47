"""Compiling a function once, and running it over any number of rows."""

import re
from collections.abc import Callable
from functools import cache, wraps
from operator import itemgetter
from typing import Any

import equinox as eqx
import jax
import numpy as np

# LLVM keeps to 256 bits unless told. A lower optimisation level would compile sooner, but its code
# for padding reads outside the array, and now and then crashes.
CPU_OPTIONS: dict[str, Any] = {"xla_cpu_prefer_vector_width": 512}
# For `brief`. JAX 0.10's older emitters take half the time to make code that is half as fast.
# Later releases have only the new ones.
BRIEF_OPTIONS, DENSITY_OPTIONS = dict(CPU_OPTIONS), dict(CPU_OPTIONS)
_HAS_OLDER = jax.__version_info__ < (0, 11)
if _HAS_OLDER:
    _OLDER = {"xla_cpu_use_fusion_emitters": False, "xla_backend_optimization_level": 1}
    BRIEF_OPTIONS |= _OLDER | {
        "xla_cpu_parallel_codegen_split_count": 2,
        "xla_cpu_enable_concurrency_optimized_scheduler": False,
    }
    DENSITY_OPTIONS |= _OLDER | {"xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_DOT"}
# On AVX-512, LLVM can drop the mask from a vector load that a pad guards, and so read outside the
# array. That is rarer with the new emitters, but it stops only if no vector is wide enough to use.
_SCALAR: dict[str, Any] = {"xla_cpu_prefer_vector_width": 64}
_PAD = re.compile(r"\[([\d,]+)\]\S* pad\(.*padding=([\d_x-]+)")
_SHORT_ROW = 14  # Such a row is unrolled, and needs no mask.


def image_options() -> dict[str, Any]:
    """For programs with `layers.written_out`, which JAX 0.10 would drop before it could matter."""
    dropped = _HAS_OLDER and jax.default_backend() == "cpu"
    return CPU_OPTIONS | ({"xla_disable_hlo_passes": "cse_barrier_expander"} if dropped else {})


def brief(function: Callable[..., Any], options: dict[str, Any]) -> Callable[..., Any]:
    """`jax.jit` with one of the sets of options above, made safe for a program that pads.

    It is for a program that runs about as long as it compiles, and cannot be called while tracing.
    """
    traced, programs = jax.jit(function), {}

    def call(*arguments: Any) -> Any:
        leaves, structure = jax.tree.flatten(arguments)
        if (types := (structure, *map(jax.typeof, leaves))) not in programs:
            lowered = traced.lower(*arguments)
            program = lowered.compile(options)
            # Only the compiled text will do: XLA also makes pads of scatters and concatenations.
            if _drops_masks() and _pads_with_masks(program.as_text() or ""):
                program = lowered.compile(options | _SCALAR)
            programs[types] = program
        return programs[types](*arguments)

    return call


def _drops_masks() -> bool:
    simd = np.show_config(mode="dicts")["SIMD Extensions"]
    has = re.search("AVX512|X86_V4", str([simd.get("baseline"), simd.get("found")]))
    return _HAS_OLDER and jax.default_backend() == "cpu" and bool(has)


def _pads_with_masks(text: str) -> bool:
    """Whether the HLO has any pad but at the ends of a short last axis."""
    for shape, padding in _PAD.findall(text):
        *others, last = (axis.split("_") for axis in padding.split("x"))  # Low, high and between.
        rest = {*last[2:], *(amount for axis in others for amount in axis)}
        if int(shape.split(",")[-1]) > _SHORT_ROW or rest - {"0"}:
            return True
    return False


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
