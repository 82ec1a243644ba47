"""`fit`: a model in, a posterior with a verdict out."""

import time
import warnings
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np
from numpyro.distributions.constraints import Constraint

from estimand.errors import InputError, UnreliableFitWarning, check_choice, check_seed
from estimand.gradients.estimators import Estimator
from estimand.inference import dense
from estimand.inference.densities import from_density
from estimand.inference.families import FullRank
from estimand.inference.fits import Fit, Report
from estimand.inference.gaussians import Fitted, Gaussian
from estimand.inference.guides import Guide, checked
from estimand.inference.importance import Weights
from estimand.inference.model import FREE, Model
from estimand.inference.numpyro_models import from_numpyro
from estimand.inference.posterior import Posterior
from estimand.inference.precision import as_float64, despite_float32, in_float64
from estimand.inference.stochastic import default_family, fit_stochastic
from estimand.inference.summing import summed_out
from estimand.inference.target import Target
from estimand.inference.verdict import reasons_to_doubt
from estimand.training.progress import progress_bar

DENSE_FAMILIES = ("full-rank", "student-t-mixture", "flow")
FAMILIES = ("mean-field", "low-rank", "hierarchical", *DENSE_FAMILIES)
MANY, MAX_DENSE_BY_NAME = 80, 2000


def fit(
    model: Callable[..., Any],
    data: Mapping[str, Any] | None = None,
    *,
    init: Any = None,
    constraints: Mapping[str, Constraint] | None = None,
    log_likelihood: Callable[..., Any] | None = None,
    batch_size: int | None = None,
    point_estimates: Collection[str] = (),
    family: str | Guide | None = None,
    estimator: Estimator | None = None,
    stochastic: bool = False,
    seed: int = 0,
    progress: bool = True,
) -> Posterior:
    """Approximate a posterior, and say whether the result can be trusted. It works in float64.

    Args:
        model: A NumPyro model. With `init`, a log density: `model(values, **data)`.
        data: The model's keyword arguments.
        init: A first guess at a log density's values, as a pytree of arrays.
        constraints: NumPyro constraints on those values, by name.
        log_likelihood: `log_likelihood(values, **rows)`, for some rows of every array in `data`.
            `model(values)` is then the log prior, and stochastic steps take `batch_size` rows.
        point_estimates: Names in `init` to estimate as points, as `numpyro.param` sites are.
        family: "mean-field", "low-rank", "hierarchical", "full-rank", "student-t-mixture", "flow"
            or an `es.Guide`. By default, the simplest that the diagnostics accept.
        estimator: The gradient estimator for each latent that it suits. It implies `stochastic`.
        stochastic: Fit by stochastic gradients alone, on minibatches if the model has them, and
            sum nothing out.

    Raises:
        InputError: The model or a setting is wrong, or the density is finite at no start.
        ImproperPosteriorError: The posterior has no finite integral.
    """
    began = time.monotonic()
    _check(model, data, family, estimator, seed)
    describes_density = constraints or log_likelihood or batch_size or point_estimates
    if init is None and describes_density:
        raise InputError(
            "constraints, log_likelihood, batch_size and point_estimates describe a plain log "
            "density, which needs init. A NumPyro model states them itself, by its supports, a "
            "plate's subsample_size and numpyro.param."
        )

    def read(data: Mapping[str, Any]) -> Model:
        if init is None:
            return from_numpyro(model, data)
        return from_density(
            model,
            init,
            data,
            constraints=constraints,
            point_estimates=[point_estimates]
            if isinstance(point_estimates, str)
            else point_estimates,
            log_likelihood=log_likelihood,
            batch_size=batch_size,
        )

    def attempt(report: Report) -> Posterior:
        joint = read(wide := as_float64(data or {}))
        if stochastic or estimator or isinstance(family, Guide):
            found = _stochastic(joint, family, estimator, seed, report)
        else:
            joint = summed_out(replace(joint, subsampled=False))
            found = _automatic(joint, family, seed, report)
        reasons = reasons_to_doubt(found, joint, chosen_family=family is not None)
        source = (model, wide) if init is None else None
        return Posterior.of(joint, found, reasons, source, seed, time.monotonic() - began)

    with in_float64(), progress_bar("Fitting", progress) as report:
        posterior = despite_float32(partial(attempt, report))
    if not posterior.reliable:
        message = f"This fit is not reliable. {' '.join(posterior.reasons)}"
        warnings.warn(message, UnreliableFitWarning, stacklevel=2)
    return posterior


def _automatic(model: Model, family: str | None, seed: int, report: Report) -> Fit:
    if not model.dimension and not model.discrete and not model.params:
        return _exact(model)
    limit = dense.MAX_DIMENSION if family is None else MAX_DENSE_BY_NAME
    if model.discrete or not 0 < model.dimension <= limit or family not in (None, *DENSE_FAMILIES):
        return _stochastic(model, family, None, seed, report)
    if model.differentiable and not model.params:
        many = family is None and model.dimension > MANY and default_family(model) == "hierarchical"
        shortcut = partial(
            fit_stochastic, model, "hierarchical", None, seed, report, look_for_modes=False
        )
        return dense.fit_dense(
            Target(model, {}), family, seed, report, shortcut=shortcut if many else None
        )
    # Stochastic gradients find the point estimates, or the mass of a density with no gradient.
    rough = fit_stochastic(model, default_family(model), None, seed, report, look_for_modes=False)
    first, found = None, rough.guide[FREE]
    if isinstance(found, FullRank) and not model.differentiable:
        first = Fitted(Gaussian(found.loc, found.root), rough.elbo.value, rough.settled)
    refined = dense.fit_dense(Target(model, rough.params), family, seed, report, first)
    return replace(refined, settled=refined.settled and rough.settled, steps=rough.steps)


def _stochastic(
    model: Model, family: str | Guide | None, estimator: Estimator | None, seed: int, report: Report
) -> Fit:
    if family in DENSE_FAMILIES and model.dimension > MAX_DENSE_BY_NAME:
        raise InputError(
            f"The {family} family holds dense matrices, and takes at most {MAX_DENSE_BY_NAME:,} "
            f"parameters; the model has {model.dimension:,}. Use low-rank, or leave the family out."
        )
    if family == "student-t-mixture":
        raise InputError(
            "A student-t-mixture is fitted by EM, to continuous latents, and not by stochastic "
            "gradients. Use flow, or leave the family out."
        )
    family = checked(family, model) if isinstance(family, Guide) else family
    return fit_stochastic(model, family or default_family(model), estimator, seed, report)


def _exact(model: Model) -> Fit:
    """Every latent was summed out, so there is nothing left to approximate."""
    weights = Weights(np.full(2, jax.jit(lambda: model.log_density({}, {}))()))
    return Fit(
        "exact", lambda count, _: {FREE: np.zeros((count, 0))}, weights, weights.elbo, True, [1.0]
    )


def _check(model: Any, data: Any, family: Any, estimator: Any, seed: int) -> None:
    if not callable(model):
        raise InputError(f"The model must be a function; got {type(model).__name__}.")
    if not isinstance(data, Mapping | None):
        raise InputError(
            f"data must map the model's argument names to their values, as in data={{'y': y}}; "
            f"got {type(data).__name__}."
        )
    if not isinstance(family, Guide | None):
        check_choice("family", family, FAMILIES)
    if not isinstance(estimator, Estimator | None):
        raise InputError(
            f"estimator must be one of es.estimators, such as Score(); got {estimator!r}."
        )
    check_seed(seed)
