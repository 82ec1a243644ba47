"""Compiling a function of one point, once, to run on any number of them."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.extend.core import jaxprs_in_params

from estimand.training.brief import DENSITY_OPTIONS, brief
from estimand.training.compiling import in_blocks

BLOCK, BLOCK_WORK = 64, 1 << 26


class Traced:
    """A function, traced once. The data that it closes over is not copied into what is compiled.

    Attributes:
        work: How many numbers one call computes, as a measure of its cost on any machine.
    """

    def __init__(self, function: Callable[..., Any], *examples: Any) -> None:
        closed, self.shapes = jax.make_jaxpr(function, return_shape=True)(*examples)
        # Copies. While anything holds JAX's float64 form of an array, float32 code is given it too.
        data = [np.array(each) if isinstance(each, np.ndarray) else each for each in closed.consts]
        self._jaxpr, self._data = closed.replace(consts=data).jaxpr, jax.device_put(data)
        self.work = _work(self._jaxpr)

    def compiled(self, transform: Callable[..., Any] = lambda f: f) -> Callable[..., Any]:
        def call(data: Any, *arguments: Any) -> Any:
            results = jax.core.eval_jaxpr(self._jaxpr, data, *jax.tree.leaves(arguments))
            return jax.tree.unflatten(jax.tree.structure(self.shapes), results)

        def transformed(data: Any, *arguments: Any) -> Any:
            return transform(partial(call, data))(*arguments)

        return partial(brief(transformed, DENSITY_OPTIONS), self._data)

    def batched(
        self, transform: Callable[..., Any] = lambda f: f, block: int = BLOCK
    ) -> Callable[[Any], Any]:
        """From rows of the one argument to rows of the results, in NumPy."""
        block = int(np.clip(BLOCK_WORK // self.work, 1, block))
        compiled = self.compiled(lambda function: jax.vmap(transform(function)))
        return lambda rows: in_blocks(lambda part, _: compiled(part), rows, block)


def _work(jaxpr: Any) -> int:
    work = 1
    for equation in jaxpr.eqns:
        inner = sum(map(_work, jaxprs_in_params(equation.params)))
        own = sum(math.prod(getattr(variable.aval, "shape", ())) for variable in equation.outvars)
        work += inner * equation.params.get("length", 1) or own
    return work
