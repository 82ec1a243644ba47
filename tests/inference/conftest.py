import numpy as np
import pytest


@pytest.fixture(scope="session")
def tight():
    """Whether every mean is within 0.1 sd of the truth, and every sd within 10%."""

    def check(draws, mean, sd, tolerance=0.1):
        mean_errors = np.abs(draws.mean(axis=0) - mean) / sd
        sd_errors = np.abs(np.log(draws.std(axis=0) / sd))
        return bool(max(mean_errors.max(), sd_errors.max()) <= tolerance)

    return check
