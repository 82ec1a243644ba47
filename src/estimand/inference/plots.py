"""A picture of how far a fit can be trusted, and of what it says."""

import itertools

import numpy as np
from matplotlib.figure import Figure

from estimand.estimate import Results
from estimand.report.charts import COLOURS, GREY, tidy

MARGINALS, COLUMNS = 8, 4


def diagnostics(draws: dict[str, np.ndarray], log_weights: np.ndarray, results: Results) -> Figure:
    """Two views of the weights, and then the first elements of each site in turn."""
    elements = [
        [(name, index) for index in itertools.islice(np.ndindex(each.shape[1:]), MARGINALS)]
        for name, each in draws.items()
    ]
    shown = list(filter(None, itertools.chain(*itertools.zip_longest(*elements))))[:MARGINALS]
    rows = -(-len(shown) // COLUMNS)
    figure = Figure((10, 3 + 1.8 * rows), layout="constrained")
    grid = figure.add_gridspec(1 + rows, COLUMNS, height_ratios=[1.5] + [1] * rows)
    figure.suptitle(
        f"{'Not reliable' if results.warnings else 'Reliable'}: {results.recipe['family']}, "
        f"{results['effective_draws'].digits} effective draws of {len(log_weights):,}, "
        f"k-hat {results['k_hat'].value:.2f}"
    )
    logs = np.sort(log_weights[np.isfinite(log_weights)])[::-1]
    spread, shares = figure.add_subplot(grid[0, :2]), figure.add_subplot(grid[0, 2:])
    if len(logs):
        logs = logs - logs[0]
        spread.hist(logs.clip(np.percentile(logs, 10)), 60, color=COLOURS[0])
        weights = np.exp(logs)
        shares.plot(
            np.arange(len(logs) + 1) / len(log_weights),
            np.append(0, weights.cumsum() / weights.sum()),
        )
    shares.plot([0, 1], [0, 1], color=GREY, linestyle=":")
    shares.set_xlabel("Share of the draws, heaviest first")
    tidy(spread, "Log weights (narrow is good)")
    tidy(shares, "Share of the weight (the diagonal is perfect)")
    for at, (name, index) in enumerate(shown):
        axes, values = (
            figure.add_subplot(grid[1 + at // COLUMNS, at % COLUMNS]),
            draws[name][:, *index].astype(float),
        )
        values = values[np.isfinite(values)]
        axes.hist(
            values,
            40,
            range=tuple(np.percentile(values, [0.2, 99.8])) if len(values) else None,
            color=COLOURS[0],
        )
        axes.set_yticks([])
        tidy(axes, name + (str(list(index)) if index else ""))
    return figure
