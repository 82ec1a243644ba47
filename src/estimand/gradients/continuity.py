"""Which operations are smooth. Whatever is not known to be is taken for a jump."""

import os
from collections.abc import Callable, Sequence
from enum import Enum, auto
from functools import wraps
from typing import Any, NamedTuple, ParamSpec, TypeVar

import jax
import jax.numpy as jnp
import numpyro
from jax.extend.core import JaxprEqn

from estimand import distributions
from estimand.gradients.ranges import RESHAPING, Range

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class Flaw(Enum):
    KINK = auto()  # Continuous, but its derivative is not.
    STEP = auto()  # Constant between its jumps.
    JUMP = auto()
    STOP = auto()  # Continuous, but hidden from differentiation.
    POLE = auto()  # Perhaps infinite, or infinitely steep. A score function is the safer choice.


class Trust(Enum):
    """What is known of the function that an operation is a part of."""

    NONE = auto()
    CONTINUOUS = auto()
    SMOOTH = auto()
    VOUCHED = auto()  # Smooth, whatever it calls.


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# An infinity that goes into one of these comes out as an infinity, denominators aside.
LINEAR = RESHAPING | _names(
    "add add_any concatenate cumsum div dot_general dynamic_update_slice mul neg pad reduce_sum "
    "scatter scatter-add scatter_add select_n split stack sub unstack"
)
SMOOTH = LINEAR | _names(
    "acos acosh asin asinh atan atanh bessel_i0e bessel_i1e cbrt cholesky complex conj "
    "conv_general_dilated cos cosh cumlogsumexp cumprod custom_linear_solve device_put digamma erf "
    "erf_inv erfc exp exp2 expm1 fft igamma igammac imag integer_pow lgamma log log1p "
    "logistic name optimization_barrier polygamma pow real reduce_prod reduce_window_sum "
    "regularized_incomplete_beta rsqrt scatter-mul scatter_mul sharding_constraint sin sinh sqrt "
    "square tan tanh triangular_solve tridiagonal_solve zeta"
)
KINKED = _names(
    "abs clamp cummax cummin max min reduce_max reduce_min reduce_window_max reduce_window_min "
    "scatter-max scatter_max scatter-min scatter_min"
)
ROOTS = _names("cbrt log pow rsqrt sqrt")
STEPPED = _names("ceil floor round sign")
TIES, ORDERINGS = _names("eq ne"), _names("ge gt le lt")

# Library functions that hold comparisons or maxima, and are better behaved than their parts.
JAX_FUNCTIONS = dict.fromkeys(
    _names(
        "betaln det expm gelu inv log1mexp log_ndtr log_sigmoid log_softmax logaddexp logaddexp2 "
        "logmeanexp logsumexp mish ndtr ndtri sinc slogdet softmax softplus solve xlog1py xlogy"
    ),
    Trust.SMOOTH,
) | dict.fromkeys(
    _names(
        "elu entr hard_tanh hypot leaky_relu median quantile rel_entr sparse_plus sparse_sigmoid"
    ),
    Trust.CONTINUOUS,
)
NUMPYRO_FUNCTIONS = dict.fromkeys(
    _names("BinomialLogits.log_prob binary_cross_entropy_with_logits clamp_probs"), Trust.SMOOTH
) | dict.fromkeys(_names("_inverse entropy log_abs_det_jacobian log_prob"), Trust.CONTINUOUS)
CONSTRAINTS = numpyro.distributions.constraints.__file__
LIBRARIES = {
    jax.__path__[0] + os.sep: JAX_FUNCTIONS,
    numpyro.__path__[0] + os.sep: NUMPYRO_FUNCTIONS,
}


def smooth(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Vouch that `function` has no jump, whatever comparisons it is built from.

    For a second derivative, you vouch that its first has none either.
    """

    @wraps(function)
    def vouched(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return function(*args, **kwargs)

    return vouched


class Origin(NamedTuple):
    """Whose code an operation comes from."""

    trust: Trust = Trust.NONE
    line: str = "an unknown line"

    def of(self, equation: JaxprEqn) -> "Origin":
        """The origin of an equation inside this one. With no traceback, nothing is trusted."""
        frames = getattr(equation.source_info.traceback, "frames", [])  # The innermost is first.
        if self.trust is Trust.VOUCHED or any(frame.file_name == __file__ for frame in frames):
            return self._replace(trust=Trust.VOUCHED)
        trust = None
        for frame in frames:
            library = next((name for name in LIBRARIES if frame.file_name.startswith(name)), None)
            if frame.file_name == distributions.__file__:
                trust = trust or Trust.SMOOTH
            elif frame.file_name == CONSTRAINTS:  # The edge of a support is a real one.
                trust = trust or Trust.NONE
            elif library:
                known, name = LIBRARIES[library], frame.function_name
                trust = trust or known.get(name) or known.get(name.rpartition(".")[2])
            else:
                return Origin(trust or Trust.NONE, f"{frame.file_name}:{frame.line_num}")
        return self._replace(trust=trust or self.trust)


def flaw_of(equation: JaxprEqn, ranges: Sequence[Range]) -> Flaw | None:
    """What is wrong with the operation itself, as a function of its real inputs."""
    name = equation.primitive.name
    if not any(map(_is_real, equation.invars)) or not equation.outvars:
        return None
    if name in ORDERINGS | TIES and is_settled(equation, ranges):
        return None
    if name in ("max", "min") and any(a.low >= b.high for a, b in (ranges, ranges[::-1])):
        return None
    if name == "is_finite" or (name in ROOTS and ranges[0].flat):
        return Flaw.POLE
    if name in STEPPED or not any(map(_is_real, equation.outvars)):
        return Flaw.STEP
    lone_sort = name == "sort" and len(equation.invars) == 1
    if name in KINKED or lone_sort or (name == "sqrt" and ranges[0].low == 0):
        return Flaw.KINK
    return None if name in SMOOTH else Flaw.STOP if name == "stop_gradient" else Flaw.JUMP


def is_settled(comparison: JaxprEqn, ranges: Sequence[Range]) -> bool:
    """Whether a comparison comes out the same way almost everywhere."""
    first, second = ranges
    apart = first.high < second.low or second.high < first.low
    return (
        apart or first.infinite or second.infinite or comparison.invars[0] is comparison.invars[1]
    )


def excused(flaw: Flaw, operation: str, trust: Trust) -> Flaw | None:
    """What is left of a flaw inside a function that is trusted this far."""
    if trust is Trust.NONE:
        return flaw
    if trust is Trust.CONTINUOUS and flaw not in (Flaw.STOP, Flaw.POLE) and operation not in TIES:
        return Flaw.KINK
    return None


def _is_real(variable: Any) -> bool:
    dtype = getattr(variable.aval, "dtype", None)
    return dtype is not None and jnp.issubdtype(dtype, jnp.inexact)
