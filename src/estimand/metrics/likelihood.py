"""Likelihood figures from per-image bounds."""

import math

import numpy as np

from estimand.estimate import Estimate

NATS = "nats/image"


def negative_log_likelihood(negative_elbo: np.ndarray, gaps: np.ndarray) -> Estimate:
    """The mean importance-sampled NLL over all images, though only the first few were sampled.

    `gaps` holds how far below its negative ELBO the NLL of each of those came. They must be a
    random choice. Gaps vary far less than ELBOs do, so subtracting their mean from the mean over
    all images is unbiased and nearly as precise as sampling them all (a difference estimator).
    """
    negative_elbo, gaps = np.asarray(negative_elbo, np.float64), np.asarray(gaps, np.float64)
    count, sampled = len(negative_elbo), len(gaps)
    if sampled == count:
        return Estimate.of_mean(negative_elbo - gaps, NATS)
    covariance = np.cov(negative_elbo[:sampled], gaps)
    # The spread of the NLL between images, and then the cost of not having sampled them all.
    between = max(0, negative_elbo.var(ddof=1) - 2 * covariance[0, 1] + covariance[1, 1])
    variance = between / count + covariance[1, 1] * (1 / sampled - 1 / count)
    return Estimate(float(negative_elbo.mean() - gaps.mean()), math.sqrt(variance), NATS)


def bits_per_dim(nats: Estimate, dimensions: int) -> Estimate:
    return nats.scaled(1 / (dimensions * math.log(2)), "bits/dim")


def independent_pixel_nll(train: np.ndarray, test: np.ndarray, levels: int) -> Estimate:
    """The NLL of uint8 `test` images under a histogram for each position: the score to beat.

    With two levels, grey values count as probabilities, as they do for a Bernoulli likelihood.
    """
    train, test = train.reshape(len(train), -1), test.reshape(len(test), -1)
    pooled = (sum(np.bincount(part, minlength=256) for part in train.T) + 1) / (train.size + 256)
    nll, grey = np.zeros(len(test)), np.arange(256) / 255
    for seen, new in zip(train.T, test.T, strict=True):
        counts = np.bincount(seen, minlength=256)
        if levels == 2:
            on = (counts @ grey + 0.5) / (len(train) + 1)
            log_p = grey * math.log(on) + (1 - grey) * math.log1p(-on)
        else:  # Each histogram leans on the pooled one, which matters when the images are few.
            log_p = np.log((counts + 256 * pooled) / (len(train) + 256))
        nll -= log_p[new]
    return Estimate.of_mean(nll, NATS)
