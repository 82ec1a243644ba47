"""Float64, without a change to any global setting."""

import gc
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from estimand.errors import EstimandError

Result = TypeVar("Result")


@contextmanager
def in_float64() -> Iterator[None]:
    """For this thread. Overflow is expected far from the mass, and is dealt with there."""
    with jax.enable_x64(True), np.errstate(all="ignore"):
        yield


def despite_float32(attempt: Callable[[], Result]) -> Result:
    """JAX keeps the float32 form of a NumPy array that compiled code has closed over, such as an
    earlier run of NUTS, and hands it back in float64 mode. Only clearing its caches drops that.
    """
    try:
        return attempt()
    except (TypeError, ValueError, RuntimeError) as error:
        if isinstance(error, EstimandError) or not re.search(
            "float32|f32|InputMismatch", str(error)
        ):
            raise
    gc.collect()  # The failed attempt holds that form too.
    jax.clear_caches()
    try:
        return attempt()
    except TypeError as error:
        error.add_note(
            "estimand computes in float64, and the model holds a float32 array from outside. "
            "Pass that array in data, or make it inside the model."
        )
        raise


def as_float64(data: Mapping[str, Any]) -> dict[str, Any]:
    """Arrays keep their library, since a model may index a JAX one or branch on a NumPy one."""

    def widened(leaf: Any) -> Any:
        leaf = leaf.to_numpy() if hasattr(leaf, "to_numpy") and np.ndim(leaf) == 1 else leaf
        if not isinstance(leaf, jax.Array | np.ndarray | np.generic) or not jnp.issubdtype(
            leaf.dtype, jnp.floating
        ):
            return leaf
        wide = np.array(leaf, np.float64)  # A copy: JAX remembers the float32 form of an array.
        return jax.device_put(wide) if isinstance(leaf, jax.Array) else wide

    return jax.tree.map(widened, dict(data))
