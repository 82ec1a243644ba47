"""Scores from the mutual information between codes and factors, or among the codes."""

from typing import Any

import numpy as np
from scipy.special import digamma, entr

BINS = 20


def information_scores(codes: np.ndarray, factors: np.ndarray) -> dict[str, Any]:
    """MIG (Chen et al., 2018), modularity (Ridgeway and Mozer, 2018), and the matrix of shares."""
    information = mutual_information(codes, factors)
    entropies = np.array([_entropy(np.bincount(factor)) for factor in factors.T])
    shares = information / np.maximum(entropies, 1e-12)
    scores = {"mig": top_two_gap(shares).mean(), "information": shares}
    if (count := factors.shape[1]) > 1:
        squares = information**2
        most = squares.max(axis=1)
        stray = (squares.sum(axis=1) - most) / np.maximum(most * (count - 1), 1e-24)
        scores["modularity"] = np.where(most > 1e-24, 1 - stray, 0).mean()
    return scores


def mutual_information(codes: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """In nats, (codes, factors), with each code cut into bins of equal width."""
    found = np.empty((codes.shape[1], factors.shape[1]))
    for row, bins in enumerate(map(equal_bins, codes.T)):
        for column, factor in enumerate(factors.T):
            apart = _entropy(np.bincount(bins)) + _entropy(np.bincount(factor))
            found[row, column] = max(0, apart - _entropy(np.bincount(factor * BINS + bins)))
    return found


def equal_bins(values: np.ndarray) -> np.ndarray:
    return np.digitize(values, np.linspace(values.min(), values.max(), BINS + 1)[1:-1])


def top_two_gap(matrix: np.ndarray) -> np.ndarray:
    """For each column, the highest entry less the next, or less zero if there is only one."""
    ordered = np.sort(np.pad(matrix, ((1, 0), (0, 0))), axis=0)
    return ordered[-1] - ordered[-2]


def total_correlation(codes: np.ndarray) -> float:
    """In nats, of the Gaussian that fits the codes, less what chance alone would give."""
    codes = codes[:, np.ptp(codes, axis=0) > 0]
    count, width = codes.shape
    if width < 2:
        return 0.0
    # The floor keeps it finite where one code repeats another.
    log_determinant = np.log(np.linalg.eigvalsh(np.corrcoef(codes.T)).clip(1e-8)).sum()
    chance = np.sum(digamma((count - 1 - np.arange(width)) / 2) - digamma((count - 1) / 2))
    return float(chance - log_determinant) / 2


def _entropy(counts: np.ndarray) -> float:
    return float(entr(counts / counts.sum()).sum())
