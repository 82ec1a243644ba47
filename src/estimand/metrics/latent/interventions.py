"""Scores from holding one factor fixed. Rows that share its value stand in for a simulator."""

from collections.abc import Callable

import numpy as np

from estimand.metrics.latent.information import equal_bins
from estimand.metrics.latent.probes import Rows, logistic
from estimand.metrics.latent.sampling import numbered, split

BATCH, LEAST_VOTES, VOTES_AT_ONCE = 64, 100, 256
LEAST_DEVIATION, QUANTILE = 0.05, 0.99
Summary = Callable[["_Groups", int], np.ndarray]


def irs(codes: np.ndarray, factors: np.ndarray) -> float:
    """Interventional robustness (Suter et al., 2019): how little the other factors move a code."""
    if not (
        reach := np.abs(codes - codes.mean(axis=0)).max(axis=0) * (np.ptp(codes, axis=0) > 0)
    ).any():
        return 0.0

    def moved(bins: np.ndarray) -> np.ndarray:
        groups = (codes[bins == value] for value in np.unique(bins))
        return np.mean([np.quantile(abs(x - x.mean(axis=0)), QUANTILE, axis=0) for x in groups], 0)

    least = np.min([moved(equal_bins(factor)) for factor in factors.T], axis=0)
    return float(1 - least.sum() / reach.sum())


def beta_vae_score(codes: np.ndarray, factors: np.ndarray, rng: np.random.Generator) -> float:
    """Higgins et al. (2017): telling the shared factor from the mean difference within pairs."""

    def differences(groups: _Groups, votes: int) -> np.ndarray:
        first = groups.anyone((votes, BATCH))
        return np.abs(groups.codes[first] - groups.codes[groups.another(first)]).mean(axis=1)

    train, test = _votes(codes, factors, differences, rng)
    return logistic(train).score(*test)


def factor_vae_score(codes: np.ndarray, factors: np.ndarray, rng: np.random.Generator) -> float:
    """Kim and Mnih (2018): telling it from the code that varies least within a batch."""
    deviations = codes.std(axis=0, ddof=1)
    if not (active := deviations >= LEAST_DEVIATION).any():
        return 0.0

    def stillest(groups: _Groups, votes: int) -> np.ndarray:
        batches = groups.another(groups.anyone((votes, 1)).repeat(BATCH, axis=1))
        return groups.codes[batches].var(axis=1).argmin(axis=1)

    train, test = _votes(codes[:, active] / deviations[active], factors, stillest, rng)
    ballots = np.zeros((active.sum(), factors.shape[1]))
    np.add.at(ballots, train, 1)
    return float(np.mean(ballots.argmax(axis=1)[test.codes] == test.truth))


class _Groups:
    """The rows, sorted by one factor."""

    def __init__(self, codes: np.ndarray, factor: np.ndarray, rng: np.random.Generator) -> None:
        order = np.argsort(factor, kind="stable")
        group = numbered(factor[order])
        sizes = np.bincount(group)
        self.codes, self.rng = codes[order].astype(np.float32), rng
        self.starts, self.sizes = (sizes.cumsum() - sizes)[group], sizes[group]
        self.in_company = np.flatnonzero(self.sizes >= min(2, sizes.max()))

    def anyone(self, shape: tuple[int, int]) -> np.ndarray:
        return self.rng.choice(self.in_company, shape)

    def another(self, rows: np.ndarray) -> np.ndarray:
        """For each row, a different one with the same value."""
        starts, sizes = self.starts[rows], self.sizes[rows]
        steps = 1 + (self.rng.random(rows.shape) * (sizes - 1)).astype(int)
        return starts + (rows - starts + steps) % sizes


def _votes(
    codes: np.ndarray, factors: np.ndarray, summary: Summary, rng: np.random.Generator
) -> list[Rows]:
    """As many votes as rows, from the training rows and then from the test rows."""
    found, count = [], factors.shape[1]
    for own, columns in zip(split(codes), split(factors), strict=True):
        votes = max(LEAST_VOTES, len(own) // count)
        sizes = np.diff([*range(0, votes, VOTES_AT_ONCE), votes])
        every = (_Groups(own, factor, rng) for factor in columns.T)
        summaries = [summary(groups, size) for groups in every for size in sizes]
        found.append(Rows(np.concatenate(summaries), np.arange(count).repeat(votes)))
    return found
