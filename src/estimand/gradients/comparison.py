"""`compare_estimators`: which estimator suits a program, by measurement."""

import math
import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from numpyro.distributions import Distribution

from estimand.errors import GradientError, InputError, check_whole
from estimand.estimate import Estimate
from estimand.gradients import estimators as built_in
from estimand.gradients.estimators import Enumerate, Estimator
from estimand.gradients.loss import Expectation, as_parameters
from estimand.gradients.measuring import ROUNDS, flattened, gradient_of, measure
from estimand.gradients.places import Place

AS_WRITTEN = "as written"
# Pathwise is not among them, as to name it is to vouch for it. The default uses it where it can.
CANDIDATES: dict[str, Estimator | None] = {
    AS_WRITTEN: None,
    "Score()": built_in.Score(),
    "Score(MovingAverage())": built_in.Score(built_in.MovingAverage()),
    "LeaveOneOut()": built_in.LeaveOneOut(),
    "Enumerate()": Enumerate(),
    "MeasureValued()": built_in.MeasureValued(),
    "DisARM()": built_in.DisARM(),
    "Relax()": built_in.Relax(),
    "GumbelSoftmax()": built_in.GumbelSoftmax(),
    "StraightThrough()": built_in.StraightThrough(),
    "ReinMax()": built_in.ReinMax(),
}


class Row(NamedTuple):
    """How one estimator did. Norms and variances are over all the parameters.

    Attributes:
        unbiased: What the estimators at the program's sites declare.
        bias: The distance from the mean gradient to the exact one. Its `stderr` is the distance
            that noise alone would give. None if the exact gradient is not known.
        mean: The mean gradient, shaped as theta.
    """

    unbiased: bool
    bias: Estimate | None
    variance: Estimate
    seconds: Estimate
    mean: Any

    @property
    def variance_times_seconds(self) -> Estimate:
        """The variance that a second's worth of gradients would leave. Lower is better."""
        return self.variance.scaled(self.seconds.value, "s")


@dataclass(frozen=True, repr=False)
class Comparison(Mapping[str, Row]):
    """Rows by estimator. Printing it gives a table.

    Attributes:
        exact: The exact gradient, if it is known.
        skipped: Why each estimator that has no row was refused.
    """

    rows: dict[str, Row]
    exact: Any
    skipped: dict[str, str] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Row:
        return self.rows[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def best(self) -> str | None:
        """The unbiased estimator with the lowest variance times time."""
        scores = {n: row.variance_times_seconds.value for n, row in self.items() if row.unbiased}
        return min(scores, key=scores.__getitem__, default=None)

    def __repr__(self) -> str:
        cells = [
            [
                "Estimator",
                "Unbiased",
                "Bias",
                "Noise in bias",
                "Variance",
                "Seconds",
                "Variance x seconds",
            ]
        ]
        for name, row in self.items():
            bias = [row.bias.value, row.bias.stderr] if row.bias else [None, None]
            figures = [*bias, *map(float, (row.variance, row.seconds, row.variance_times_seconds))]
            numbers = ["-" if figure is None else f"{figure:.3g}" for figure in figures]
            cells.append([name, "yes" if row.unbiased else "no", *numbers])
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in cells]
        if self.exact is None:
            lines.append("No bias is given, as enumeration cannot give the exact gradient.")
        return "\n".join(lines + [f"Skipped {name}. {why}" for name, why in self.skipped.items()])

    def plot(self, path: str | os.PathLike[str] | None = None) -> Any:
        """A Matplotlib figure of the table, which is also saved if there is a `path`."""
        from estimand.report.charts import dot_chart  # Matplotlib is slow to import.

        rows = self.values()
        panels = {
            "Bias": [row.bias for row in rows if row.bias],
            "Variance": [row.variance for row in rows],
            "Seconds": [row.seconds for row in rows],
            "Variance \u00d7 seconds": [row.variance_times_seconds for row in rows],
        }
        names = [name + ("" if row.unbiased else " (biased)") for name, row in self.items()]
        figure = dot_chart(names, {title: column for title, column in panels.items() if column})
        if path is not None:
            figure.savefig(path, dpi=150)
        return figure


def compare_estimators(
    program: Callable[..., Any] | Expectation,
    theta: Any,
    estimators: Mapping[str, Estimator | None] | Sequence[Estimator] | None = None,
    *,
    args: Sequence[Any] = (),
    sites: Collection[str] | None = None,
    exact: Any = None,
    draws: int = 2000,
    warm_up: int = 1000,
    seed: int = 0,
) -> Comparison:
    """Measure the gradient of `program(g, theta, *args)` under each estimator in turn.

    Args:
        estimators: A list, or a mapping from names, in which None is the program as written. By
            default, every built-in one that suits a site.
        sites: The names of the sites to change, such as "steps/action". By default, all that an
            estimator suits. The others keep their own.
        exact: The true gradient, if you know it. By default it comes from enumeration, if it can.
        draws: How many gradients to take with each estimator.
        warm_up: How many calls an estimator with a state gets to learn from first.
    """
    check_whole("draws", draws, 2 * ROUNDS, 10**9)
    check_whole("warm_up", warm_up, 0, 10**9)
    program = program.program if isinstance(program, Expectation) else program
    theta, args, chosen = as_parameters(theta), tuple(args), _by_name(estimators)
    flat, unflatten = ravel_pytree(eqx.filter(theta, eqx.is_inexact_array))
    if not flat.size:
        raise InputError(f"theta must hold floats to differentiate, such as 0.0; got {theta!r}.")
    truth = _enumerated(program, theta, args) if exact is None else _checked(exact, len(flat))

    rows, skipped = {}, {}
    for name, estimator in chosen.items():
        swap = _Swap(estimator, [sites] if isinstance(sites, str) else sites)
        loss = Expectation(program, substitute=swap)
        try:
            used = loss.estimators(theta, *args)
            if unknown := set(swap.sites or ()) - set(used):
                raise InputError(f"The program's sites are {list(used)}; got {sorted(unknown)}.")
            if estimator is not None and not swap.made:
                if estimators is None:
                    continue
                raise GradientError(f"It needs {estimator.needs}, and no site has one.")
            mean, variance, seconds = measure(loss, theta, args, draws, warm_up, seed)
        except (GradientError, TypeError) as error:  # A relaxed draw cannot index an array.
            if estimator is None and isinstance(error, TypeError):
                raise
            skipped[name] = str(error).partition("\n")[0]
            continue
        noise = math.sqrt(variance.value / (draws // ROUNDS * ROUNDS))
        bias = None if truth is None else Estimate(float(np.linalg.norm(mean - truth)), noise)
        unbiased = all(each.unbiased for each in used.values())
        rows[name] = Row(
            unbiased, bias, variance, seconds, unflatten(jnp.asarray(mean, flat.dtype))
        )
    if not rows:
        raise GradientError(" ".join(f"{name}: {why}" for name, why in skipped.items()))
    exact = None if truth is None else unflatten(jnp.asarray(truth, flat.dtype))
    return Comparison(rows, exact, skipped)


@dataclass
class _Swap:
    """Puts an estimator at each chosen site that it suits."""

    estimator: Estimator | None
    sites: Collection[str] | None = None
    made: bool = False

    def __call__(
        self, place: Place, distribution: Distribution, named: Estimator | None
    ) -> Estimator | None:
        chosen = self.sites is None or place.name in self.sites
        if not (chosen and self.estimator and self.estimator.accepts(distribution)):
            return named
        self.made = True
        return self.estimator


def _by_name(estimators: Any) -> dict[str, Estimator | None]:
    if estimators is None:
        return CANDIDATES
    listed = list(estimators) if isinstance(estimators, Sequence) else [estimators]
    named = estimators if isinstance(estimators, Mapping) else {_name(e): e for e in listed}
    repeated = not isinstance(estimators, Mapping) and len(named) < len(listed)
    if repeated or not named or not all(isinstance(e, Estimator | None) for e in named.values()):
        raise InputError(
            "estimators must be a list of different ones, such as [Score(), LeaveOneOut(4)], or "
            f"a mapping from names to them; got {estimators!r}."
        )
    return dict(named)


def _name(estimator: Any) -> str:
    return AS_WRITTEN if estimator is None else eqx.tree_pformat(estimator, width=10_000)


def _checked(exact: Any, size: int) -> np.ndarray:
    flat = flattened(exact)
    if len(flat) != size:
        raise InputError(f"exact must be shaped as theta, with {size} numbers; got {len(flat)}.")
    return flat


def _enumerated(program: Callable[..., Any], theta: Any, args: tuple[Any, ...]) -> Any:
    """The exact gradient, or None if the program's outcomes cannot all be listed."""
    loss = Expectation(program, substitute=_Swap(Enumerate()))
    try:
        if not all(isinstance(each, Enumerate) for each in loss.estimators(theta, *args).values()):
            return None
    except GradientError:
        return None
    gradient, _ = eqx.filter_jit(gradient_of(loss))(theta, jax.random.key(0), {}, *args)
    return flattened(gradient)
