"""The whole latents command, against the same scores at disentanglement_lib's settings.

That library needs TensorFlow 1, so its scikit-learn calls are made here, on 10,000 training and
5,000 test rows. The codes are a noisy, partial mix of five factors with the sizes of dSprites'.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import describe_machine, header, row
from scipy.stats import entropy
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import mutual_info_score, roc_auc_score
from sklearn.svm import LinearSVC

import estimand as es

SIZES, TRAIN, BATCH = (3, 6, 10, 16, 16), 10_000, 64


def made_up(rng):
    factors = rng.integers(SIZES, size=(15_000, 5))
    standard = (factors - factors.mean(axis=0)) / factors.std(axis=0)
    codes = standard @ (np.eye(5, 10) + 0.15 * rng.normal(size=(5, 10)))
    return codes + 0.2 * rng.normal(size=codes.shape), factors


def binned(values):
    return np.digitize(values, np.histogram(values, 20)[1][:-1])


def gap(matrix):
    return np.diff(np.sort(matrix, axis=0)[-2:], axis=0)[0]


def by_information(codes, factors):
    shared = np.array([[mutual_info_score(f, binned(z)) for f in factors.T] for z in codes.T])
    squares = shared**2
    deviation = (squares.sum(axis=1) / squares.max(axis=1) - 1) / (len(SIZES) - 1)
    reach = np.abs(codes - codes.mean(axis=0)).max(axis=0)
    groups = ([codes[f == value] for value in np.unique(f)] for f in map(binned, factors.T))
    moved = [np.mean([np.percentile(abs(x - x.mean(0)), 99, 0) for x in own], 0) for own in groups]
    return {
        "mig": np.mean(gap(shared) / [mutual_info_score(f, f) for f in factors.T]),
        "modularity": np.mean(1 - deviation),
        "irs": np.average((1 - moved / reach).max(axis=0), weights=reach),
    }


def by_prediction(train, known, test, truth):
    importances, accuracies, singles, areas = [], [], [], []
    mean, deviation = train.mean(axis=0), train.std(axis=0)
    for y, wanted in zip(known.T, truth.T, strict=True):
        trees = GradientBoostingClassifier(random_state=0).fit(train, y)
        importances.append(trees.feature_importances_)
        accuracies.append(trees.score(test, wanted))
        machine = LinearSVC(C=0.01, class_weight="balanced")
        singles.append(
            [machine.fit(train[:, [j]], y).score(test[:, [j]], wanted) for j in range(10)]
        )
        linear = LogisticRegression().fit((train - mean) / deviation, y)
        chances = linear.predict_proba((test - mean) / deviation)
        areas.append(roc_auc_score(np.eye(y.max() + 1)[wanted], chances))

    def focus(matrix):
        return np.average(1 - entropy(matrix + 1e-11, base=len(matrix)), weights=matrix.sum(axis=0))

    return {
        "dci_disentanglement": focus(np.array(importances)),
        "dci_completeness": focus(np.transpose(importances)),
        "dci_informativeness": np.mean(accuracies),
        "sap": gap(np.transpose(singles)).mean(),
        "explicitness": np.mean(areas),
    }


def votes(codes, factors, rng):
    groups = [
        [np.flatnonzero(f == v) for v in range(n)] for f, n in zip(factors.T, SIZES, strict=True)
    ]
    tables = [np.array([np.resize(rows, 4096) for rows in own]) for own in groups]
    shared, differences, stillest = rng.integers(5, size=len(codes)), [], []
    for factor in shared:
        values = rng.integers(SIZES[factor], size=BATCH)
        first, second = codes[tables[factor][values, rng.integers(4096, size=(2, BATCH))]]
        differences.append(np.abs(first - second).mean(axis=0))
        stillest.append(codes[rng.choice(groups[factor][values[0]], BATCH)].var(axis=0, ddof=1))
    return shared, np.array(differences), np.array(stillest)


def reference(codes, factors, rng):
    (train, test), (known, truth) = (np.split(x, [TRAIN]) for x in (codes, factors))
    (shared, pairs, batches), fresh = votes(train, known, rng), votes(test, truth, rng)
    variance, ballots = train.var(axis=0, ddof=1), np.zeros((10, 5))
    np.add.at(ballots, ((batches / variance).argmin(axis=1), shared), 1)
    guesses = ballots.argmax(axis=1)[(fresh[2] / variance).argmin(axis=1)]
    return (by_information(train, known) | by_prediction(train, known, test, truth)) | {
        "beta_vae_score": LogisticRegression().fit(pairs, shared).score(fresh[1], fresh[0]),
        "factor_vae_score": np.mean(guesses == fresh[0]),
    }


if __name__ == "__main__":
    describe_machine()
    rng = np.random.default_rng(0)
    codes, factors = made_up(rng)
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder, "both.npz"), codes=codes, factors=factors)
        started = time.monotonic()
        words = [sys.executable, "-m", "estimand", "latents", path, "--factors", path, "--json"]
        output = subprocess.run(words, capture_output=True, check=True).stdout
    ours, between = es.Results.from_json(json.loads(output)), time.monotonic()
    theirs = reference(codes, factors, rng)
    header("", "estimand", "scikit-learn")
    row("Seconds", f"{between - started:.1f}", f"{time.monotonic() - between:.1f}")
    for name, value in theirs.items():
        row(name, ours[name].digits, f"{value:.4f}")
