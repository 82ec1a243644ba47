"""Which of several methods is ahead, when each has only a few noisy runs."""

import warnings
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

RESAMPLES, LEVEL = 2000, 0.05


class Band(NamedTuple):
    """A central value, its 95% interval and its standard error. Each may be an array."""

    middle: np.ndarray
    low: np.ndarray
    high: np.ndarray
    stderr: np.ndarray


def interquartile_band(runs: ArrayLike) -> Band:
    """The mean of the middle half of `runs`, along the first axis, with a percentile bootstrap."""
    runs = np.asarray(runs, float)
    chosen = np.random.default_rng(0).integers(len(runs), size=(RESAMPLES, len(runs)))
    means = stats.trim_mean(runs[chosen], 0.25, axis=1)
    ends = np.quantile(means, [LEVEL / 2, 1 - LEVEL / 2], axis=0)
    return Band(stats.trim_mean(runs, 0.25), ends[0], ends[1], (means - means[:1]).std(axis=0))


def clear_leads(runs: Mapping[str, Sequence[float]]) -> list[tuple[str, str]]:
    """The pairs (higher, lower) that Welch's test tells apart, with 5% of false discoveries."""
    ranked = sorted((name for name in runs if len(runs[name]) > 1), key=lambda x: -np.mean(runs[x]))
    pairs = list(combinations(ranked, 2))
    with warnings.catch_warnings(action="ignore"):  # Runs may well tie exactly.
        chances = [stats.ttest_ind(runs[a], runs[b], equal_var=False).pvalue for a, b in pairs]
    adjusted = stats.false_discovery_control(np.nan_to_num(chances, nan=1)) if pairs else []
    return [pair for pair, chance in zip(pairs, adjusted, strict=True) if chance < LEVEL]


def leads_in_words(runs: Mapping[str, Sequence[float]]) -> str:
    """Higher is better."""
    tested = sum(len(own) > 1 for own in runs.values())
    if tested < 2:
        return "To tell a difference from noise takes two seeds or more on each side."
    behind: dict[str, list[str]] = {}
    for higher, lower in (leads := clear_leads(runs)):
        behind.setdefault(higher, []).append(lower)
    if not leads:
        return "No difference is larger than the noise between seeds."
    ahead: dict[str, list[str]] = {}
    for higher, beaten in behind.items():
        ahead.setdefault(listed(beaten), []).append(higher)
    clauses = (f"{listed(own)} beat{'s' * (len(own) == 1)} {rest}" for rest, own in ahead.items())
    others = " Every other difference is within it." * (len(leads) < tested * (tested - 1) / 2)
    return f"By more than the noise between seeds, {'; '.join(clauses)}.{others}"


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
