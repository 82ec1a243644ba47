import numpy as np
import pytest

from estimand.metrics.codes import active_units
from estimand.metrics.likelihood import bits_per_dim, independent_pixel_nll, negative_log_likelihood


@pytest.mark.parametrize("sampled", [25, 400])
def test_the_nll_of_a_sampled_few_is_unbiased_and_its_error_is_honest(sampled, rng, agrees):
    estimates = []
    for _ in range(2000):
        nll = rng.normal(80, 20, 400)
        gaps = 0.1 * nll + rng.exponential(3, 400)
        estimates.append(negative_log_likelihood(nll + gaps, gaps[:sampled]))
    values = [estimate.value for estimate in estimates]
    assert agrees(values, 80)
    assert np.mean([estimate.stderr for estimate in estimates]) == pytest.approx(
        np.std(values), rel=0.06
    )


@pytest.mark.parametrize(("levels", "bits"), [(2, 1), (256, 8)])
def test_uniform_noise_takes_its_full_bits(levels, bits, rng):
    train, test = (
        np.uint8(rng.integers(levels, size=(n, 3, 3, 1)) * 255 / (levels - 1))
        for n in (20_000, 200)
    )
    assert bits_per_dim(independent_pixel_nll(train, test, levels), 9).value == pytest.approx(
        bits, abs=0.02
    )


@pytest.mark.parametrize("scale", [1.0, 0.01])
def test_active_units_do_not_depend_on_the_priors_scale(scale, rng):
    spread = np.array([0.99, 0.3, 0.05, 0.0])
    means, variances = spread * rng.normal(size=(2000, 4)), np.tile(1 - spread**2, (2000, 1))
    assert active_units(scale * means, scale**2 * variances).value == 2
