import os
import platform
import shutil
import subprocess
import sys
from contextlib import contextmanager
from unittest import mock

import jax
import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import estimand as es
from estimand.storage import write_arrays

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=30,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")
jax.config.update("jax_numpy_rank_promotion", "raise")
if jax.__version_info__ < (0, 11):  # Compiling is most of the tests' time, and these halve it.
    os.environ["XLA_FLAGS"] = (
        "--xla_backend_optimization_level=1 --xla_cpu_use_fusion_emitters=false"
    )
    if platform.machine() == "x86_64":  # With AVX-512 their code for padding can crash.
        os.environ["XLA_FLAGS"] += " --xla_cpu_max_isa=AVX2"


@pytest.fixture(scope="session", autouse=True)
def shared_compilations(tmp_path_factory):
    """A program that one test, worker or child process has compiled serves the others."""
    base = tmp_path_factory.getbasetemp()
    folder = str((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "compiled")
    os.environ["JAX_COMPILATION_CACHE_DIR"] = folder
    jax.config.update("jax_compilation_cache_dir", folder)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.3)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def bars():
    """600 noisy 8x8 images of one bright row or column, and which of the 16 it is."""
    rng = np.random.default_rng(0)
    kinds = rng.integers(16, size=600)
    pixels = rng.normal(40, 8, (600, 8, 8))
    for image, kind in zip(pixels, kinds, strict=True):
        (image if kind < 8 else image.T)[kind % 8] += 160
    return es.load_images(pixels.round().astype(np.uint8), labels=kinds)


@pytest.fixture(scope="session")
def trained(bars, tmp_path_factory):
    """One finished run, which tests must leave as it is."""
    out = tmp_path_factory.mktemp("trained") / "run"
    return es.train(bars, epochs=30, out=out, nll_samples=100, progress=False)


@pytest.fixture(scope="session")
def agrees():
    """Whether a mean is within 4.5 standard errors of the truth: 7 false alarms in a million."""

    def check(draws, truth):
        draws = np.asarray(draws, np.float64)
        error = draws.std(axis=0, ddof=1) / np.sqrt(len(draws))
        return bool(np.all(np.abs(draws.mean(axis=0) - truth) <= 4.5 * error + 1e-5))

    return check


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("ESTIMAND_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="session")
def pictures():
    """One to enlarge, one to shrink, and a grey one. The legacy generator never changes."""
    draw = np.random.RandomState(0).randint
    return [
        draw(256, size=shape).astype(np.uint8) for shape in [(32, 32, 3), (340, 450, 3), (9, 28, 1)]
    ]


@pytest.fixture(scope="session")
def close():
    """Whether each row is within 1e-4 of its length, a tenth of what is promised."""

    def check(found, expected):
        errors = np.linalg.norm(found - expected, axis=1) / np.linalg.norm(expected, axis=1)
        return bool(errors.max() < 1e-4)

    return check


@pytest.fixture(scope="session")
def random_inception():
    """Weights for convolutions of given shapes, scaled so that signals neither fade nor grow."""

    def make(shapes):
        draw = np.random.RandomState(0).uniform
        arrays = {"fc.weight": draw(-0.05, 0.05, (1008, 2048))}
        for name, shape in shapes.items():
            arrays[name] = draw(-1, 1, shape) * np.sqrt(6 / np.prod(shape[1:]))
            for part, middle in {
                "weight": 1,
                "bias": 0,
                "running_mean": 0,
                "running_var": 1,
            }.items():
                arrays[name.replace("conv.weight", f"bn.{part}")] = middle + draw(
                    -0.2, 0.2, shape[0]
                )
        return {name: array.astype(np.float32) for name, array in arrays.items()}

    return make


@pytest.fixture(scope="session")
def interrupted():
    """Within it, a run's folder is copied beside itself at the first checkpoint of each stage."""

    @contextmanager
    def copies():
        def write_and_copy(path, *arguments):
            write_arrays(path, *arguments)
            if not (copy := path.parent.with_name(path.stem)).exists():
                shutil.copytree(path.parent, copy)

        with mock.patch("estimand.training.loop.write_arrays", write_and_copy):
            yield

    return copies


# The input lies against a page that may not be read, first before it and then after it.
GUARDED = """
import ctypes, mmap
import jax, jax.numpy as jnp, numpy as np

def guarded(function, shape):
    size, page = 4 * int(np.prod(shape)), mmap.PAGESIZE
    room = -(-size // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    for start in (0, page + room):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + start), page, 0) == 0
    for start in (page, page + room - size):
        array = memory[start : start + size].view(np.float32).reshape(shape)
        jax.block_until_ready(function(jax.device_put(array, may_alias=True)))
"""


@pytest.fixture
def survives():
    """Whether a script that calls `guarded(function, shape)` ends without a crash."""
    own = os.environ | {"XLA_FLAGS": "", "JAX_PLATFORMS": "cpu"}
    return lambda script: not subprocess.call([sys.executable, "-c", GUARDED + script], env=own)
