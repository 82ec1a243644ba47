"""Charts, drawn without pyplot so that no window opens and no global state changes."""

import io
from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator

from estimand.estimate import Estimate
from estimand.report.pictures import Picture

# The ten strong colours, and then their pale twins. The greys are kept for the unlabelled.
_PAIRS = [to_hex(colormaps["tab20"](at)) for at in range(20) if at not in (14, 15)]
COLOURS = [*_PAIRS[::2], "#222222", *_PAIRS[1::2]]
GREY = "#c4c4c4"
Curve = Mapping[int, Estimate]


def line_chart(
    x: Sequence[float],
    x_name: str,
    panels: Mapping[str, Mapping[str, Sequence[float]]],
    mark: float,
) -> Picture:
    """A panel for each title, with a line for each name in it, and a dotted line at `mark`."""
    figure = Figure((9.6, 3.1), layout="constrained")
    names = dict.fromkeys(name for lines in panels.values() for name in lines)
    colours = dict(zip(names, COLOURS, strict=False))
    for axes, (title, lines) in zip(
        figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True
    ):
        for name, values in lines.items():
            axes.plot(x, values, color=colours[name], marker=".")
        axes.axvline(mark, color="#555555", linestyle=":")
        axes.set_xlabel(x_name)
        tidy(axes, title)
        _skip_the_start(axes, np.array(list(lines.values())))
    legend = [(colour, name) for name, colour in colours.items()]
    return _picture(figure, ", ".join(panels), legend)


def error_chart(
    x_name: str,
    panels: Mapping[str, Mapping[str, Curve]],
    *,
    mark: float | None = None,
    log: bool = False,
) -> Picture:
    """Like `line_chart`, for estimates at whole numbers. Every panel has the same lines."""
    figure = Figure((9.6, 2.8), layout="constrained")
    grid = figure.subplots(1, len(panels), squeeze=False)[0]
    for axes, (title, lines) in zip(grid, panels.items(), strict=True):
        for colour, curve in zip(COLOURS, lines.values(), strict=False):
            values, errors = zip(
                *((at.value, at.stderr or 0) for at in curve.values()), strict=True
            )
            axes.errorbar(list(curve), values, errors, color=colour, marker=".")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        if log:
            axes.set_xscale("log")
            axes.set_xticks(list(curve), [f"{x:,}" for x in curve])
            axes.set_xticks([], minor=True)
        if mark is not None:
            axes.axvline(mark, color="#555555", linestyle=":")
        axes.set_xlabel(x_name)
        tidy(axes, title)
    legend = list(zip(COLOURS, lines, strict=False)) if len(lines) > 1 else []
    return _picture(figure, ", ".join(panels), legend)


def band_chart(
    x_name: str, panels: Mapping[str, Mapping[str, Sequence[np.ndarray]]], log: bool = False
) -> Picture:
    """A panel for each title, in which each name has (x, line, low, high)."""
    figure = Figure((9.6, 3.8), layout="constrained")
    names = dict.fromkeys(name for lines in panels.values() for name in lines)
    colours = dict(zip(names, cycle(COLOURS)))
    grid = figure.subplots(1, len(panels), squeeze=False)[0]
    for axes, (title, lines) in zip(grid, panels.items(), strict=True):
        for name, (x, line, low, high) in lines.items():
            axes.plot(x, line, color=colours[name], marker=".")
            axes.fill_between(x, low, high, color=colours[name], alpha=0.15, linewidth=0)
        if log:
            axes.set_yscale("log")
            _plain_numbers(axes.yaxis)
        else:
            _hide_runaways(axes, [line for _, line, *_ in lines.values()])
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.set_xlabel(x_name)
        tidy(axes, title)
    return _picture(figure, ", ".join(panels), [(c, name) for name, c in colours.items() if name])


def strip_chart(panels: Mapping[str, Mapping[str, np.ndarray]]) -> Picture:
    """A row of dots for each name, on a log scale. Every panel has the same names."""
    names = list(next(iter(panels.values())))
    figure = Figure((9.6, 1 + 0.32 * len(names)), layout="constrained")
    grid = figure.subplots(1, len(panels), sharex=True, sharey=True, squeeze=False)[0]
    for axes, (title, rows) in zip(grid, panels.items(), strict=True):
        for at, (colour, values) in enumerate(zip(cycle(COLOURS), rows.values())):
            axes.plot(values, np.full(len(values), at), "o", color=colour, alpha=0.6)
        axes.set_xscale("log")
        _plain_numbers(axes.xaxis)
        tidy(axes, title)
    grid[0].set_yticks(range(len(names)), names, parse_math=False)
    grid[0].set_ylim(len(names) - 0.5, -0.5)
    return _picture(figure, ", ".join(panels), [])


def points_chart(
    x_name: str, y_name: str, groups: Mapping[str, Sequence[tuple[float, float]]]
) -> Picture:
    """For shares, from 0 to 1."""
    figure = Figure((9.6, 4.2), layout="constrained")
    axes, legend = figure.subplots(), list(zip(cycle(COLOURS), groups))
    for colour, name in legend:
        axes.plot(*np.reshape(groups[name], (-1, 2)).T, "o", color=colour, alpha=0.7)
    axes.set(xlabel=x_name, ylabel=y_name, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    tidy(axes, "")
    return _picture(figure, f"{y_name} against {x_name}", legend)


def matrix_chart(
    rows: Sequence[str], columns: Sequence[str], panels: Mapping[str, np.ndarray]
) -> Picture:
    """Matrices of values from 0 to 1, one above another."""
    figure = Figure((9.6, len(panels) * (0.8 + 0.32 * len(rows))), layout="constrained")
    grid = figure.subplots(len(panels), squeeze=False)[:, 0]
    for axes, (title, matrix) in zip(grid, panels.items(), strict=True):
        axes.imshow(matrix, cmap="Blues", vmin=0, vmax=1, aspect="auto")
        for row, column in np.argwhere(matrix >= 0.05):
            colour, text = (
                "white" if matrix[row, column] > 0.6 else "black",
                f"{matrix[row, column]:.2f}",
            )
            axes.text(column, row, text.lstrip("0"), color=colour, ha="center", va="center", size=8)
        for axis, names, most in (
            (axes.xaxis, columns, 120 // len(columns)),
            (axes.yaxis, rows, 24),
        ):
            axis.set_ticks(range(len(names)), [x[:most] for x in names], parse_math=False, size=8)
        axes.set_title(title, loc="left", fontsize=11)
    return _picture(figure, ", ".join(panels), [])


def scatter_chart(points: np.ndarray, labels: np.ndarray | None) -> Picture:
    """Points coloured by label. Past the commonest 19 labels, the rest share grey."""
    colours, legend = np.full(len(points), COLOURS[0] if labels is None else GREY), []
    if labels is not None:
        names, counts = np.unique(labels[labels != ""], return_counts=True)
        commonest = np.sort(names[np.argsort(-counts, kind="stable")[: len(COLOURS)]])
        for colour, name in zip(COLOURS, commonest, strict=False):
            colours[labels == name] = colour
            legend.append((colour, str(name)))
        if GREY in colours:
            legend.append((GREY, "other or unlabelled"))
    figure = Figure((9.6, 5.4), layout="constrained")
    axes = figure.subplots()
    axes.scatter(
        points[:, 0],
        points[:, 1],
        c=colours.tolist(),
        s=22 if len(points) > 100 else 60,
        linewidths=0,
        alpha=0.85,
    )
    axes.set_axis_off()
    return _picture(figure, "A map of the codes", legend)


def dot_chart(
    names: Sequence[str], panels: Mapping[str, Sequence[float]], ticks: Sequence[float] = ()
) -> Figure:
    """A row for each name, on log scales. The first panel may also have a tick in each row."""
    figure = Figure((2.2 + 2.4 * len(panels), 0.9 + 0.3 * len(names)), layout="constrained")
    grid = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    grid[0].plot(ticks, range(len(ticks)), "|", color="#222222", markersize=14)
    for axes, (title, column) in zip(grid, panels.items(), strict=True):
        rows, values = np.arange(len(names)), np.array(column)
        shown = values > 1e-12 * np.nan_to_num(values).max()
        axes.plot(values[shown], rows[shown], "o", color=COLOURS[0])
        for row in rows[~shown]:  # A log scale has no place for these.
            text = f"{values[row]:.0e}" if values[row] else "0"
            axes.text(0.02, row, text, transform=axes.get_yaxis_transform(), va="center")
        if shown.any():
            axes.set_xscale("log")
            axes.set_xlim(values[shown].min() / 4, values[shown].max() * 4)
            axes.tick_params(axis="x", which="minor", labelbottom=False)
        tidy(axes, title)
    grid[0].set_yticks(range(len(names)), names, parse_math=False)
    grid[0].set_ylim(len(names) - 0.5, -0.5)
    return figure


def tidy(axes: Axes, title: str) -> None:
    axes.set_title(title, loc="left", fontsize=11, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)


def _skip_the_start(axes: Axes, lines: np.ndarray) -> None:
    """Scale to all but the first points, which would flatten the rest."""
    later = lines[:, 2:]
    if later.shape[1] > 4 and (span := np.ptp(later)) > 0:
        axes.set_ylim(later.min() - span / 10, later.max() + span / 4)


def _hide_runaways(axes: Axes, lines: Sequence[np.ndarray]) -> None:
    """Keep the way from the typical start to the best in view, however far a line has fallen."""
    start, best = np.median([line[0] for line in lines]), max(line.max() for line in lines)
    if (span := best - start) > 0 and axes.get_ylim()[0] < start - 2 * span:
        axes.set_ylim(start - span / 2, best + span / 10)


def _plain_numbers(axis: Axis) -> None:
    """For a log scale."""
    low, high = axis.get_view_interval()
    marks = LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,))
    axis.set_major_locator(marks if high > 4 * low else MaxNLocator(5))
    axis.set_major_formatter("{x:,g}")
    axis.set_minor_formatter("")


def _picture(figure: Figure, description: str, legend: Sequence[tuple[str, str]]) -> Picture:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=150, metadata={"Software": None})
    return Picture(png.getvalue(), description, legend=legend)
