"""Operations that compute nothing, and exist for what tracing and differentiation make of them.

They are primitives because a `custom_jvp` loses its rule in the second derivative of a scan.
"""

from collections.abc import Hashable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from estimand.errors import GradientError


def _identity(name: str) -> Primitive:
    primitive = Primitive(name)
    primitive.def_impl(lambda first, *_, **__: first)
    primitive.def_abstract_eval(lambda first, *_, **__: first)
    mlir.register_lowering(primitive, lambda _, first, *__, **___: [first])
    batching.primitive_batchers[primitive] = lambda operands, axes, **parameters: (
        primitive.bind(*operands, **parameters),
        axes[0],
    )
    return primitive


MARK, _GUARD = _identity("estimand_mark"), _identity("estimand_guard")


def mark(value: Any, *sources: Any, label: Hashable = None) -> Array:
    """`value`, shown in a jaxpr as depending on `sources` too."""
    return MARK.bind(jnp.asarray(value), *sources, label=label)


def limit_order(value: Array, watched: Sequence[Any], order: int, message: str) -> Array:
    """`value`, refusing any derivative above `order` in which one of `watched` varies.

    Which inputs are parameters, and how often they are differentiated, is known only then.
    """
    watched = [
        leaf
        for leaf in watched
        if isinstance(leaf, jax.core.Tracer) and jnp.issubdtype(leaf.dtype, jnp.inexact)
    ]
    return _GUARD.bind(value, *watched, order=order, message=message) if watched else value


def _differentiate_guard(
    operands: Sequence[Any], tangents: Sequence[Any], *, order: int, message: str
) -> tuple[Array, Any]:
    order -= any(not isinstance(tangent, ad.Zero) for tangent in tangents[1:])
    if order < 0:
        raise GradientError(message)
    return _GUARD.bind(*operands, order=order, message=message), tangents[0]


ad.primitive_jvps[_GUARD] = _differentiate_guard


_ONE = Primitive("estimand_one")
_ONE.def_impl(jnp.ones_like)
_ONE.def_abstract_eval(lambda zero: zero)
mlir.register_lowering(_ONE, mlir.lower_fun(jnp.ones_like, multiple_results=False))
batching.defvectorized(_ONE)
ad.defjvp2(_ONE, lambda change, one, _: change * one)


def exp_of_zero(zero: Array) -> Array:
    """`jnp.exp`, of what is 0 in value. That value is then never computed."""
    return _ONE.bind(zero)
