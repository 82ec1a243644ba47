"""Compiling a program that runs about as long as it compiles."""

import re
from collections.abc import Callable
from typing import Any

import jax

from estimand.training.compiling import CPU_OPTIONS

# JAX 0.10's older emitters take half the time to make code that is half as fast.
# Later releases have only the new ones.
BRIEF_OPTIONS, DENSITY_OPTIONS = dict(CPU_OPTIONS), dict(CPU_OPTIONS)
if jax.__version_info__ < (0, 11):
    _OLDER = {"xla_cpu_use_fusion_emitters": False, "xla_backend_optimization_level": 1}
    BRIEF_OPTIONS |= _OLDER | {
        "xla_cpu_parallel_codegen_split_count": 2,
        "xla_cpu_enable_concurrency_optimized_scheduler": False,
    }
    DENSITY_OPTIONS |= _OLDER | {"xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_DOT"}
# LLVM can drop the mask from a vector load that a pad guards, and so read outside the array.
# That is rarer with the new emitters, but it stops only if no vector is wide enough to use.
_SCALAR: dict[str, Any] = {"xla_cpu_prefer_vector_width": 64}
_PAD = re.compile(r"\[([\d,]+)\]\S* pad\(.*padding=([\d_x-]+)")
_SHORT_ROW = 14  # Such a row is unrolled, and needs no mask.


def brief(function: Callable[..., Any], options: dict[str, Any]) -> Callable[..., Any]:
    """`jax.jit` with one of the sets of options above, made safe for a program that pads.

    It cannot be called while tracing.
    """
    traced, programs = jax.jit(function), {}

    def call(*arguments: Any) -> Any:
        leaves, structure = jax.tree.flatten(arguments)
        if (types := (structure, *map(jax.typeof, leaves))) not in programs:
            lowered = traced.lower(*arguments)
            program = lowered.compile(options)
            # Only the compiled text will do: XLA also makes pads of scatters and concatenations.
            if jax.default_backend() == "cpu" and _pads_with_masks(program.as_text() or ""):
                program = lowered.compile(options | _SCALAR)
            programs[types] = program
        return programs[types](*arguments)

    return call


def _pads_with_masks(text: str) -> bool:
    """Whether the HLO has any pad but at the ends of a short last axis."""
    for shape, padding in _PAD.findall(text):
        *others, last = (axis.split("_") for axis in padding.split("x"))  # Low, high and between.
        rest = {*last[2:], *(amount for axis in others for amount in axis)}
        if int(shape.split(",")[-1]) > _SHORT_ROW or rest - {"0"}:
            return True
    return False
