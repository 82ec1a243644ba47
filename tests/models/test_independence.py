import jax
import numpy as np
import pytest
from numpyro.distributions import Normal

from estimand.models.independence import Decorrelate, TellShuffled, TotalCorrelation
from estimand.models.regularisers import Encoded

KEY = jax.random.key(0)


def batch(rng, correlation, count=2000):
    """Codes of unit variance. Their posteriors are wide, so that a batch of them covers all."""
    shared = correlation / 0.64
    means = rng.multivariate_normal([0, 0], 0.64 * np.array([[1, shared], [shared, 1]]), count)
    codes = means + 0.6 * rng.normal(size=means.shape)
    return Encoded(Normal(np.float32(means), 0.6), np.float32(codes)[None], None)


@pytest.mark.parametrize("correlation", [0, 0.6])
def test_the_penalties_have_their_gaussian_values(rng, correlation):
    encoded, truth = batch(rng, correlation), -np.log(1 - correlation**2) / 2

    def best_critic(z):
        squares = (z**2).sum(axis=1)
        joint = (squares - 2 * correlation * z[:, 0] * z[:, 1]) / (1 - correlation**2)
        return truth + (squares - joint) / 2

    assert TotalCorrelation(1, 50_000)(None, encoded, KEY) == pytest.approx(truth, abs=0.04)
    assert TellShuffled(1, best_critic)(None, encoded, KEY) == pytest.approx(truth, abs=0.04)
    assert Decorrelate(1)(None, encoded, KEY) == pytest.approx(2 * correlation**2, abs=0.08)
    if correlation:
        critics = [TellShuffled(1, lambda z, k=k: k * best_critic(z)) for k in (0.5, 1, 2)]
        assert np.argmin([term.critic_loss(encoded.codes[0], KEY) for term in critics]) == 1
