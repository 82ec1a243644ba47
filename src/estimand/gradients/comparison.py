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
CANDIDATES: list[Estimator | None] = [
    None,
    built_in.Score(),
    built_in.Score(built_in.MovingAverage()),
    built_in.LeaveOneOut(),
    Enumerate(),
    built_in.MeasureValued(),
    built_in.DisARM(),
    built_in.Relax(),
    built_in.GumbelSoftmax(),
    built_in.StraightThrough(),
    built_in.ReinMax(),
]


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

    @property
    def trustworthy(self) -> bool:
        """Whether it is declared unbiased, gave finite gradients, and showed no bias."""
        rounding = 1e-3 * float(np.linalg.norm(flattened(self.mean)))
        shown = (
            self.bias is not None
            and self.bias.value > 5 * (self.bias.stderr or 0) + rounding + 1e-6
        )
        return self.unbiased and math.isfinite(self.variance.value) and not shown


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
        if name not in self.rows:
            raise KeyError(f"The rows are {list(self.rows)}; got {name!r}.")
        return self.rows[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def best(self) -> str | None:
        """The trustworthy estimator with the lowest variance times time."""
        scores = {n: row.variance_times_seconds.value for n, row in self.items() if row.trustworthy}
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
            cells.append([name, "yes" if row.trustworthy else "no", *numbers])
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in cells]
        if self.exact is None:
            lines.append("No bias is given, as enumeration cannot give the exact gradient.")
        return "\n".join(lines + [f"Skipped {name}. {why}" for name, why in self.skipped.items()])

    def plot(self, path: str | os.PathLike[str] | None = None) -> Any:
        """A Matplotlib figure of the table, which is also saved if there is a `path`."""
        from estimand.report.charts import dot_chart  # Matplotlib is slow to import.

        rows = self.values()
        biases = [row.bias for row in rows if row.bias]
        panels = {"Bias (tick: noise alone)": [bias.value for bias in biases]} if biases else {}
        panels["Variance"] = [row.variance.value for row in rows]
        panels["Seconds"] = [row.seconds.value for row in rows]
        panels["Variance \u00d7 seconds"] = [row.variance_times_seconds.value for row in rows]
        names = [name + ("" if row.trustworthy else " (biased)") for name, row in self.items()]
        figure = dot_chart(names, panels, [bias.stderr or 0 for bias in biases])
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
    check_whole("seed", seed, 0, 2**31 - 1)
    if not isinstance(args, tuple | list):
        raise InputError(f"args must be a tuple, as in args=(x,); got {type(args).__name__}.")
    program = program.program if isinstance(program, Expectation) else program
    theta, args, chosen = as_parameters(theta), tuple(args), _by_name(estimators)
    flat, unflatten = ravel_pytree(eqx.filter(theta, eqx.is_inexact_array))
    if not flat.size:
        raise InputError(f"theta must hold floats to differentiate, such as 0.0; got {theta!r}.")
    if sites is not None:
        sites, known = (
            {sites} if isinstance(sites, str) else set(sites),
            _site_names(program, theta, args),
        )
        if not sites or sites - set(known):
            raise InputError(f"The program's sites are {known}; got {sorted(sites)}.")
    truth = _enumerated(program, theta, args) if exact is None else _checked(exact, len(flat))

    rows, skipped = {}, {}
    for name, estimator in chosen.items():
        loss = Expectation(program, substitute=(swap := _Swap(estimator, sites)))
        try:
            used = loss.estimators(theta, *args)
            if estimator is not None and not swap.made:
                if estimators is None:
                    continue
                raise GradientError(f"It needs {estimator.needs}, and no site has one.")
            mean, variance, seconds = measure(loss, theta, args, draws, warm_up, seed)
        except GradientError as error:
            skipped[name] = str(error)
            continue
        except TypeError as error:
            _site_names(program, theta, args)  # Raises if the estimator is not to blame.
            skipped[name] = f"Its draws are floats, and the program raised: {error}".split("\n")[0]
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


def _site_names(program: Callable[..., Any], theta: Any, args: tuple[Any, ...]) -> list[str]:
    return list(Expectation(program).estimators(theta, *args))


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
    if not isinstance(estimators, Mapping):
        listed = CANDIDATES if estimators is None else estimators
        estimators = {}
        for each in listed if isinstance(listed, Sequence) else [listed]:
            name = AS_WRITTEN if each is None else repr(each)
            estimators[f"{name} #{len(estimators) + 1}" if name in estimators else name] = each
    if not estimators or not all(isinstance(e, Estimator | None) for e in estimators.values()):
        raise InputError(
            "estimators must be a list, such as [Score(), LeaveOneOut(4)], or a mapping from "
            f"names to them; got {list(estimators.values())}."
        )
    return dict(estimators)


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
