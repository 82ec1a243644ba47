import os

import jax
import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import estimand as es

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
# Compiling is most of the tests' time, and these halve it. Later releases lack the second.
os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=1" + (
    " --xla_cpu_use_fusion_emitters=false" if jax.__version_info__ < (0, 11) else ""
)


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
