"""The Inception Score (Salimans et al., 2016), from any classifier's logits."""

import math

import numpy as np
from numpy.typing import ArrayLike

from estimand.errors import InputError, check_whole
from estimand.estimate import Estimate
from estimand.metrics.vectors import checked

SPLITS = 10
SHUFFLE = 2020  # torch-fidelity's, so that the same logits give the same score.


def inception_score(logits: ArrayLike, splits: int = SPLITS) -> Estimate:
    """How many classes the images clearly show: exp E KL(p(class | image), p(class)).

    It is the mean over `splits` shuffled parts, or fewer if those would hold under two images.
    """
    logits = checked("classifier's", logits)
    check_whole("splits", splits, 1, 10**9)
    if logits.min() >= 0 and np.allclose(logits.sum(axis=1, dtype=float), 1, atol=1e-3):
        raise InputError("Wanted logits, but these rows are probabilities. Pass their logarithms.")
    count, splits = len(logits), min(splits, len(logits) // 2)
    order = np.random.RandomState(SHUFFLE).permutation(count)
    scores, variance = [], 0.0
    for rows in np.split(order, np.arange(1, splits) * count // splits):
        log_p = logits[rows].astype(float)
        log_p -= log_p.max(axis=1, keepdims=True)
        log_p -= np.log(np.exp(log_p).sum(axis=1, keepdims=True))
        p = np.exp(log_p)
        divergences = np.vecdot(p, log_p - np.log(p.mean(axis=0, keepdims=True) + 1e-300))
        scores.append(math.exp(max(0, divergences.mean())))
        # To first order an image moves the score through its own divergence alone.
        variance += scores[-1] ** 2 * divergences.var(ddof=1) / len(rows)
    return Estimate(float(np.mean(scores)), math.sqrt(variance) / splits)
