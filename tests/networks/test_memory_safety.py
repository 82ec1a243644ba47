import os
import subprocess
import sys

# Each input lies against a page that may not be read, first before it and then after it.
GUARDED = """
import ctypes, mmap
import jax, numpy as np
from estimand.networks.adversarial import Pyramid
from estimand.training.compiling import image_options

for shape in [(16, 28, 28, 1), (16, 26, 22, 3)]:
    critic = Pyramid((2, 2), (8, 8), 8, 1).critic(np.random.default_rng(0), shape[1:], 1, False)
    size, page = 4 * int(np.prod(shape)), mmap.PAGESIZE
    room = -(-size // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    for start in (0, page + room):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + start), page, 0) == 0
    scores = jax.jit(lambda x: critic(2 * x - 1), compiler_options=image_options())
    for start in (page, page + room - size):
        images = memory[start : start + size].view(np.float32).reshape(shape)
        scores(jax.device_put(images, may_alias=True)).block_until_ready()
"""


def test_compiled_convolutions_read_nothing_outside_their_input():
    own = os.environ | {"XLA_FLAGS": "", "JAX_PLATFORMS": "cpu"}
    assert subprocess.run([sys.executable, "-c", GUARDED], env=own).returncode == 0
