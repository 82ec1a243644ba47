"""What a simple model can tell from the codes. Each is fitted on `train`, and judged on `test`."""

import math
from typing import Any, NamedTuple

import numpy as np
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.preprocessing import StandardScaler

from estimand.estimate import Estimate
from estimand.metrics.latent.sampling import numbered

NEIGHBOURS, WIDE = 5, 256
BUDGETS = {10: 20, 100: 10, 1000: 4}  # How many labels, and how many draws of them.


class Rows(NamedTuple):
    codes: np.ndarray
    truth: np.ndarray


def class_probes(
    train: Rows, test: Rows, seed: int, *, curve: bool, one_scale: bool = False
) -> dict[str, Estimate]:
    """With `one_scale` the columns keep their relative sizes, as pixels should."""
    near = KNeighborsClassifier(min(NEIGHBOURS, len(train.truth))).fit(*train).predict(test.codes)
    train, test = standardised(train, test, one_scale)
    guesses = logistic(train, _best_strength(train)).predict(test.codes)
    figures = {
        "probe_accuracy": Estimate.of_mean(guesses == test.truth),
        "knn_accuracy": Estimate.of_mean(near == test.truth),
        "majority_accuracy": Estimate.of_mean(test.truth == np.bincount(train.truth).argmax()),
    }
    rng = np.random.default_rng(seed)
    for count, draws in BUDGETS.items():
        if curve and count < len(train.truth):
            fits = (logistic(_balanced(train, count, rng)) for _ in range(draws))
            hits = np.array([fit.predict(test.codes) == test.truth for fit in fits])
            errors = (Estimate.of_mean(hits.mean(axis)).stderr or 0 for axis in (0, 1))
            figures[f"probe_accuracy_{count}"] = Estimate(float(hits.mean()), math.hypot(*errors))
    return figures


def value_probes(train: Rows, test: Rows, *, one_scale: bool = False) -> dict[str, Estimate]:
    if np.ptp(test.truth) == 0:
        return {}
    near = KNeighborsRegressor(min(NEIGHBOURS, len(train.truth))).fit(*train).predict(test.codes)
    train, test = standardised(train, test, one_scale)
    ridge = RidgeCV(alphas=np.geomspace(1e-2, 1e5, 8)).fit(train.codes.astype(float), train.truth)
    return {
        "probe_r2": _explained(ridge.predict(test.codes), test.truth),
        "knn_r2": _explained(near, test.truth),
    }


def standardised(train: Rows, test: Rows, one_scale: bool = False) -> tuple[Rows, Rows]:
    scaler = StandardScaler().fit(train.codes)
    if one_scale:
        scaler.scale_[:] = math.sqrt(scaler.var_.mean()) or 1
    first, second = (Rows(scaler.transform(part.codes), part.truth) for part in (train, test))
    return first, second


def logistic(rows: Rows, strength: float = 1.0) -> Any:
    several = np.ptp(rows.truth) > 0
    return (LogisticRegression(C=strength) if several else DummyClassifier()).fit(*rows)


def _best_strength(rows: Rows) -> float:
    """The penalty is loosened for as long as that helps on a fifth of the training rows."""
    cut, best = 4 * len(rows.truth) // 5, (0.0, 1.0)
    for strength in (1e-4, 1e-3) * (rows.codes.shape[1] > WIDE) + (0.01, 1.0, 100.0):
        fit = logistic(Rows(rows.codes[:cut], rows.truth[:cut]), strength)
        accuracy = fit.score(rows.codes[cut:], rows.truth[cut:])
        if accuracy < best[0] + (strength > 1) * 0.005:
            break
        best = accuracy, strength
    return best[1]


def _balanced(rows: Rows, count: int, rng: np.random.Generator) -> Rows:
    """A random `count` of the rows, spread over the classes as evenly as their sizes allow."""
    shuffled = rng.permutation(len(rows.truth))
    classes = numbered(rows.truth[shuffled])
    by_class, sizes = np.argsort(classes, kind="stable"), np.bincount(classes)
    turns = np.arange(len(classes)) - np.repeat(sizes.cumsum() - sizes, sizes)
    chosen = shuffled[by_class[np.argsort(turns + rng.random(len(turns)))[:count]]]
    return Rows(rows.codes[chosen], rows.truth[chosen])


def _explained(guesses: np.ndarray, truth: np.ndarray) -> Estimate:
    """R squared, with the error of a ratio of two means."""
    missed, spread = (guesses - truth) ** 2, (truth - truth.mean()) ** 2
    ratio = missed.mean() / spread.mean()
    error = Estimate.of_mean((missed - ratio * spread) / spread.mean()).stderr
    return Estimate(float(1 - ratio), error)
