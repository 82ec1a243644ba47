"""A fitted posterior, and all that can be done with it."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

from estimand.errors import InputError, check_seed, check_whole
from estimand.estimate import Estimate, Results
from estimand.inference import folder as files
from estimand.inference.batching import Traced
from estimand.inference.fits import Draw, Fit, Pool
from estimand.inference.model import Model, Point
from estimand.inference.numpyro_models import simulate
from estimand.inference.precision import as_float64, despite_float32, in_float64
from estimand.storage.folders import PathLike

Draws = dict[str, np.ndarray]
ROOM = 1 << 25  # How many values a summary or a saved posterior may take.
MAX_VALUES = 1 << 30


@dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """What `fit` returns. Draws come as a dictionary of float64 arrays, a row for each draw.

    Attributes:
        results: The figures, how they were made, and as its warnings, the `reasons`.
        shapes: Of each latent and deterministic site.
        params: The point estimates, by name.
        guide_parameters: Those that your own guide ended with.
        log_weights: The model's log density less the approximation's, at the draws that checked it.
    """

    results: Results
    shapes: dict[str, tuple[int, ...]]
    params: dict[str, Any]
    guide_parameters: Any
    log_weights: np.ndarray
    _draw: Draw
    _values: Callable[[Point, tuple[str, ...], np.random.Generator], Draws]
    _source: tuple[Callable[..., Any], Mapping[str, Any]] | None = field(default=None)

    @classmethod
    def of(
        cls, model: Model, fit: Fit, reasons: list[str], source: Any, seed: int, seconds: float
    ) -> "Posterior":
        example = jax.tree.map(lambda column: column[0], fit.draw(1, np.random.default_rng(0)))
        example = example, np.zeros(2, np.uint32)

        def evaluate(inputs: tuple[Point, Any]) -> Any:
            key = jax.random.wrap_key_data(inputs[1], impl="threefry2x32")
            return model.at(inputs[0], fit.params, key)[1:3]

        traced = Traced(evaluate, example)

        @cache
        def compiled(sites: tuple[str, ...]) -> Callable[..., Draws]:
            def only(function: Callable[..., Any], inputs: Any) -> Draws:
                return {name: value for name, value in function(inputs)[0].items() if name in sites}

            return traced.batched(lambda function: partial(only, function), 512)

        def values(points: Point, sites: tuple[str, ...], rng: np.random.Generator) -> Draws:
            count = len(jax.tree.leaves(points)[0])
            return compiled(sites)(
                (points, rng.integers(1 << 32, size=(count, 2), dtype=np.uint32))
            )

        weights, latents = fit.weights, model.latents
        figures = {
            "elbo": fit.elbo,
            "log_evidence": weights.log_evidence,
            "effective_draws": Estimate(round(weights.effective_draws)),
            "k_hat": Estimate(weights.k_hat),
            "fit_seconds": Estimate(seconds, None, "s"),
        }
        recipe = {
            "family": fit.family,
            "seed": int(seed),
            "draws": len(weights.logs),
            "steps": fit.steps,
        }
        shapes = {name: value.shape for name, value in traced.shapes[0].items()}
        shapes = {name: shapes[name] for name in [*latents, *shapes]}
        params = (
            jax.device_get(traced.compiled(lambda f: lambda x: f(x)[1])(example))
            if fit.params
            else {}
        )
        results = Results(figures, recipe | {"latents": latents}, reasons)
        own = fit.guide if fit.family == "custom" else None
        return cls(results, shapes, params, own, weights.logs, fit.draw, values, source)

    @property
    def reliable(self) -> bool:
        """Whether it passed every check. One that could not be made counts as failed."""
        return not self.reasons

    @property
    def reasons(self) -> list[str]:
        """Why it is not reliable, and what to try."""
        return self.results.warnings

    @property
    def family(self) -> str:
        return self.results.recipe["family"]

    @property
    def elbo(self) -> Estimate:
        return self.results["elbo"]

    @property
    def log_evidence(self) -> Estimate:
        """By importance sampling. If the fit is not reliable, it is likely too low."""
        return self.results["log_evidence"]

    def __repr__(self) -> str:
        latents = ", ".join(self.results.recipe["latents"])
        verdict = "reliable" if self.reliable else "not reliable"
        return f"<Posterior over {latents}: {self.family}, {verdict}>"

    def sample(
        self, count: int = 1000, *, seed: int = 0, sites: Collection[str] | None = None
    ) -> Draws:
        """Draws of `sites`, or of every latent and deterministic site, on their own scales."""
        sites = self._chosen(sites)
        check_whole("The number of draws", count, 1, max(1, MAX_VALUES // self._size(sites)))
        check_seed(seed)
        with in_float64():
            rng = np.random.default_rng(seed)
            values = self._values(self._draw(count, rng), sites, rng)
        return {name: values[name] for name in sites}

    def summary(self, sites: Collection[str] | None = None) -> Any:
        """A pandas table with a row for each element: its mean, sd, and 5, 50 and 95% points."""
        import pandas as pd  # Slow to import.

        draws = self.sample(self._affordable(self._chosen(sites)), sites=sites)
        names = [
            name + (str(list(index)) if index else "")
            for name in draws
            for index in np.ndindex(self.shapes[name])
        ]
        flat = np.column_stack([each.reshape(len(each), -1) for each in draws.values()]).astype(
            float
        )
        points = {f"{share}%": np.percentile(flat, share, axis=0) for share in (5, 50, 95)}
        return pd.DataFrame(
            {"mean": flat.mean(axis=0), "sd": flat.std(axis=0, ddof=1), **points}, names
        )

    def predict(
        self,
        data: Mapping[str, Any] | None = None,
        count: int = 1000,
        *,
        seed: int = 0,
        model: Callable[..., Any] | None = None,
    ) -> Draws:
        """Posterior predictive draws of a NumPyro model's observed and deterministic sites.

        `data` holds the model's arguments; by default those that it was fitted to. Observed values
        are drawn afresh. A posterior that was loaded needs its `model` and `data` again.
        """
        own, fitted_to = self._source or (None, {})
        model = model or own
        if model is None:
            raise InputError(
                "Predictions need a NumPyro model, and code is never stored. Pass model and data."
            )
        latents = self.sample(count, seed=seed, sites=self.results.recipe["latents"])
        with in_float64():
            arguments = as_float64(fitted_to if data is None else data)

            def one(inputs: tuple[Draws, Any]) -> Any:
                return simulate(
                    model, arguments, inputs[0] | self.params, jax.random.key(inputs[1])
                )

            rows = latents, np.random.default_rng(seed).integers(1 << 62, size=count)
            example = jax.tree.map(lambda column: column[0], rows)
            return despite_float32(lambda: Traced(one, example).batched()(rows))

    def to_arviz(self, count: int = 4000, *, seed: int = 0) -> Any:
        """An xarray DataTree, with the draws as one chain and the verdict as attributes."""
        from arviz_base import from_dict  # Slow to import.

        tree = from_dict(
            {
                "posterior": {
                    name: each[None] for name, each in self.sample(count, seed=seed).items()
                }
            }
        )
        tree["posterior"].attrs |= {
            "reliable": int(self.reliable),
            "reasons": " ".join(self.reasons),
        }
        return tree

    def plot(self, path: PathLike | None = None) -> Any:
        """A Matplotlib figure of the weights and some marginals, saved if there is a path."""
        from estimand.inference.plots import diagnostics  # Matplotlib is slow to import.

        figure = diagnostics(
            self.sample(self._affordable(self._chosen(None))), self.log_weights, self.results
        )
        if path is not None:
            figure.savefig(path, dpi=150)
        return figure

    def save(self, folder: PathLike) -> None:
        """Write draws of every site to a new folder. `es.load` reopens it without the model."""
        sites, own = self._chosen(None), self._draw
        if isinstance(own, Pool) and len(own.weights) * self._size(sites) <= ROOM:
            with in_float64():
                pool = Pool(self._values(own.points, sites, np.random.default_rng(0)), own.weights)
        else:
            count = self._affordable(sites)
            pool = Pool(self.sample(count), np.full(count, 1 / count))
        stored = files.Stored(
            self.results,
            {name: pool.points[name] for name in sites},
            pool.weights,
            self.log_weights,
            self.params,
            self.guide_parameters,
        )
        stored.write(Path(folder).expanduser())

    @classmethod
    def load(cls, folder: PathLike) -> "Posterior":
        results, draws, weights, log_weights, params, guide = files.Stored.read(
            Path(folder).expanduser()
        )
        shapes = {name: column.shape[1:] for name, column in draws.items()}
        return cls(
            results,
            shapes,
            params,
            guide,
            log_weights,
            Pool(draws, weights),
            lambda points, *_: points,
        )

    def _chosen(self, sites: Collection[str] | None) -> tuple[str, ...]:
        chosen = tuple(
            self.shapes if sites is None else [sites] if isinstance(sites, str) else sites
        )
        if not chosen or set(chosen) - set(self.shapes):
            raise InputError(f"The sites are {list(self.shapes)}; got {list(chosen)}.")
        return chosen

    def _size(self, sites: tuple[str, ...]) -> int:
        return max(1, sum(math.prod(self.shapes[name]) for name in sites))

    def _affordable(self, sites: tuple[str, ...]) -> int:
        return int(np.clip(ROOM // self._size(sites), 100, 10_000))
