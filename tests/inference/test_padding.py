import os
import subprocess
import sys

import jax
import numpy as np

from estimand.inference.densities import from_density
from estimand.inference.model import FREE

# The input lies against a page that may not be read, first before it and then after it.
GUARDED = """
import ctypes, mmap
import jax, jax.numpy as jnp, numpy as np
from estimand.inference.batching import Traced

shape, page = (64, 32), mmap.PAGESIZE
room = -(-(size := 4 * 64 * 32) // page) * page
memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
for start in (0, page + room):
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + start), page, 0) == 0
for function in (
    lambda x: jnp.pad(2 * x - 1, 1),
    lambda x: jnp.zeros((66, 34)).at[1:-1, 1:-1].set(2 * x - 1),  # XLA makes a pad of it.
    lambda x: jnp.pad(2 * x.ravel() - 1, 2),  # The new emitters get this one wrong too.
):
    compiled = Traced(function, np.zeros(shape, np.float32)).compiled()
    for start in (page, page + room - size):
        rows = memory[start : start + size].view(np.float32).reshape(shape)
        compiled(jax.device_put(rows, may_alias=True)).block_until_ready()
"""


def test_a_model_that_pads_reads_nothing_outside_its_input():
    own = os.environ | {"XLA_FLAGS": "", "JAX_PLATFORMS": "cpu"}
    assert subprocess.run([sys.executable, "-c", GUARDED], env=own).returncode == 0


def test_unpacking_a_point_adds_no_pad_to_the_gradient():
    model = from_density(
        lambda x: -(x["a"] ** 2).sum() - (x["b"] ** 4).sum(),
        {"a": np.zeros(20), "b": np.zeros(3)},
        {},
        constraints=None,
        point_estimates=(),
        log_likelihood=None,
        batch_size=None,
    )
    gradient = jax.grad(lambda x: model.log_density({FREE: x}, {}))
    assert "pad" not in str(jax.make_jaxpr(gradient)(np.zeros(23)))
