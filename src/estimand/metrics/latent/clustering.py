"""How well clusters of the codes agree with known classes."""

from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score
from sklearn.mixture import GaussianMixture

from estimand.estimate import Estimate
from estimand.metrics.latent.probes import Rows
from estimand.metrics.latent.sampling import numbered, with_errors

RESTART_WORK, MOST_RESTARTS = 5e7, 10  # The work is rows x width x clusters.
FULL_COVARIANCE_WORK = 1e9  # That, x width.


def cluster_scores(train: Rows, test: Rows, seed: int) -> dict[str, Estimate]:
    """As many clusters as classes are fitted, and matched to classes, on `train` alone."""
    count, (rows, width) = len(np.unique(train.truth)), train.codes.shape
    work = rows * width * count
    means = k_means(train.codes, count, seed, int(np.clip(RESTART_WORK // work, 1, MOST_RESTARTS)))
    full = rows >= 5 * width * count and work * width <= FULL_COVARIANCE_WORK
    mixture = GaussianMixture(
        count,
        covariance_type="full" if full else "diag",
        # Latents that barely vary would otherwise count for as much as the rest.
        reg_covar=1e-3 * float(train.codes.var(axis=0).mean()) or 1.0,
        tol=1e-2,
        init_params="random_from_data" if count == 1 else "kmeans",
        random_state=seed % 2**32,
    ).fit(train.codes.astype(float))
    names = ("cluster_accuracy", "nmi", "ari"), ("mixture_accuracy", "mixture_nmi", "mixture_ari")
    return {
        name: figure
        for fit, own in zip((means, mixture), names, strict=True)
        for name, figure in zip(own, _agreement(fit, count, train, test, seed), strict=True)
    }


def k_means(points: np.ndarray, count: int, seed: int, restarts: int) -> Any:
    return KMeans(count, n_init=restarts, random_state=seed % 2**32).fit(points)


def best_match(found: np.ndarray, truth: np.ndarray, count: int) -> np.ndarray:
    """For each of `count` clusters a different one of `count` classes, so that most rows agree."""
    table = np.bincount(found * count + truth, minlength=count**2).reshape(count, count)
    return linear_sum_assignment(table, maximize=True)[1]


def _agreement(fit: Any, count: int, train: Rows, test: Rows, seed: int) -> list[Estimate]:
    matched = best_match(fit.predict(train.codes), numbered(train.truth), count)
    found = fit.predict(test.codes)

    def score(rows: np.ndarray) -> dict[str, float]:
        pair = test.truth[rows], found[rows]
        return {"nmi": normalized_mutual_info_score(*pair), "ari": adjusted_rand_score(*pair)}

    hits = np.unique(train.truth)[matched][found] == test.truth
    return [Estimate.of_mean(hits), *with_errors(score, len(found), seed).values()]
