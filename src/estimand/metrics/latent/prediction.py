"""Scores from predicting each factor: DCI, SAP and explicitness."""

import math
from typing import Any

import numpy as np
from scipy.special import entr
from scipy.stats import rankdata
from sklearn.svm import LinearSVC

from estimand.estimate import Estimate
from estimand.metrics.latent.boosting import boost
from estimand.metrics.latent.information import top_two_gap
from estimand.metrics.latent.probes import Rows, logistic, standardised
from estimand.metrics.latent.sampling import split, with_errors
from estimand.metrics.vectors import side_by_side

SAP_CANDIDATES = 16


def dci_scores(codes: np.ndarray, factors: np.ndarray, seed: int) -> dict[str, Any]:
    """Eastwood and Williams (2018), with the matrix of importances."""
    rng, (train, test) = np.random.default_rng(seed), split(factors)
    importances, guesses = zip(*(boost(codes, factor, rng) for factor in train.T), strict=True)
    matrix = np.transpose(importances)
    scores = {"dci_disentanglement": matrix, "dci_completeness": matrix.T}
    return {name: _focus(own) for name, own in scores.items() if own.shape[1] > 1} | {
        "dci_informativeness": np.mean(np.transpose(guesses)[len(train) :] == test),
        "importance": matrix,
    }


def _focus(matrix: np.ndarray) -> float:
    """1 where each row has all its weight in one column, and 0 where it is spread evenly."""
    weights = matrix.sum(axis=1)
    entropies = entr(matrix / np.maximum(weights, 1e-300)[:, None]).sum(axis=1)
    return weights @ (1 - entropies / math.log(matrix.shape[1])) / (weights.sum() or 1)


def sap(codes: np.ndarray, factors: np.ndarray, information: np.ndarray, seed: int) -> Estimate:
    """Kumar et al. (2018), by a classifier a code and factor. The error holds them fixed."""
    (train, test), (known, truth) = split(codes), split(factors)
    candidates = np.argsort(-information, axis=0, kind="stable")[:SAP_CANDIDATES]

    def hits(pair: tuple[tuple[int, ...], Any]) -> np.ndarray:
        (_, factor), code = pair
        if np.ptp(known[:, factor]) == 0:
            return truth[:, factor] == known[0, factor]
        machine = LinearSVC(C=0.01, class_weight="balanced", dual=False)
        guesses = machine.fit(train[:, [code]], known[:, factor]).predict(test[:, [code]])
        return guesses == truth[:, factor]

    right = np.reshape(
        list(side_by_side(hits, np.ndenumerate(candidates))), (*candidates.shape, -1)
    )

    def score(rows: np.ndarray) -> dict[str, float]:
        return {"sap": top_two_gap(right[..., rows].mean(axis=2)).mean()}

    return with_errors(score, len(test), seed)["sap"]


def sap_r2(codes: np.ndarray, values: np.ndarray) -> float:
    """The same gap between squared correlations, for factors that are numbers."""
    codes, values = ((x - x.mean(axis=0)) / (x.std(axis=0) + 1e-300) for x in (codes, values))
    return float(top_two_gap((codes.T @ values / len(codes)) ** 2).mean())


def explicitness(codes: np.ndarray, factors: np.ndarray) -> float:
    """Ridgeway and Mozer (2018): a logistic regression's area under the ROC curve, by class."""

    def area(factor: np.ndarray) -> float:
        train, test = map(Rows, split(codes), split(factor))
        train, test = standardised(train, test)
        fit = logistic(train)
        ranks, inside = (
            rankdata(fit.predict_proba(test.codes), axis=0),
            test.truth[:, None] == fit.classes_,
        )
        sizes = inside.sum(axis=0)
        pairs, wins = (
            sizes * (len(inside) - sizes),
            (ranks * inside).sum(axis=0) - sizes * (sizes + 1) / 2,
        )
        return np.mean(wins[pairs > 0] / pairs[pairs > 0]) if pairs.any() else 0.5

    return float(np.mean([area(factor) for factor in factors.T]))
