"""One program on every device of every host. With a single device, all of this does nothing.

Weights are copied to each device, batches are shared out, and JAX works out the rest.
"""

import pickle
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import cloudpickle
import equinox as eqx
import jax
import numpy as np
from jax.experimental.multihost_utils import broadcast_one_to_all, process_allgather
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from estimand.errors import InputError

Value = TypeVar("Value")


def on_one_cpu() -> bool:
    return (jax.default_backend(), jax.device_count()) == ("cpu", 1)


def everywhere(tree: Any, axis: int | None = None) -> Any:
    """Arrays that every process holds alike: whole on each device, or shared out along `axis`."""

    def placed(leaf: Any) -> Any:
        if not eqx.is_array(leaf):
            return leaf
        if jax.device_count() == 1:
            return jax.device_put(leaf)
        even = axis is not None and leaf.shape[axis] % jax.device_count() == 0
        sharding, whole = _sharding(axis if even else None), np.asarray(leaf)
        return jax.make_array_from_callback(whole.shape, sharding, whole.__getitem__)

    return jax.tree.map(placed, tree)


def shared_out(tree: Any, axis: int | None) -> Any:
    """Within a compiled function: along `axis`, or with None, whole on each device."""
    if jax.device_count() == 1:
        return tree
    return jax.lax.with_sharding_constraint(tree, _sharding(axis))


def at_hand(tree: Any) -> Any:
    """Arrays that are whole on each device, for this process to use by itself."""
    return tree if jax.device_count() == 1 else jax.device_put(jax.tree.map(np.array, tree))


def from_leader(work: Callable[[], Value]) -> Value:
    """Only the first process does `work`. All of them get its result, or its error."""
    if jax.process_count() == 1:
        return work()
    outcome: Any = None
    if leads := jax.process_index() == 0:
        try:
            outcome = work(), None
        except Exception as error:
            outcome = None, error
    sent = np.frombuffer(cloudpickle.dumps(outcome), np.uint8)
    length = int(broadcast_one_to_all(np.int32(len(sent))))
    # Few sizes, since each one is compiled for.
    received = broadcast_one_to_all(np.resize(sent, max(1024, 1 << length.bit_length())))
    result, failure = outcome if leads else pickle.loads(received.astype(np.uint8).tobytes())
    if failure:
        raise failure
    return result


def check_same_everywhere(name: str, value: Any) -> None:
    """Processes that differed would each train on a mixture, and none would notice."""
    if jax.process_count() > 1:
        same = process_allgather(np.bool(from_leader(lambda: value) == value))
        if not same.all():
            raise InputError(
                f"Process {np.argmin(same)} has other {name} than the first. Give every host the "
                "same command and a copy of the same files."
            )


@cache
def _sharding(axis: int | None) -> NamedSharding:
    spec = PartitionSpec() if axis is None else PartitionSpec(*[None] * axis, "batch")
    return NamedSharding(Mesh(np.array(jax.devices()), ("batch",)), spec)
