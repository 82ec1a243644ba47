"""Gradients of expectations on JAX, for posteriors, generative image models and policies.

Names are imported when first used, so that the command line answers without waiting for JAX.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from estimand.errors import (
    DivergedError,
    EstimandError,
    GradientError,
    ImproperPosteriorError,
    InputError,
    UnreliableFitWarning,
)

if TYPE_CHECKING:
    from estimand import distributions, metrics, policy
    from estimand.data import Images, load_images
    from estimand.estimate import Estimate, Results
    from estimand.gradients import Graph, estimators, expectation, smooth
    from estimand.gradients.comparison import Comparison, compare_estimators
    from estimand.inference.fitting import fit
    from estimand.inference.guides import Guide
    from estimand.inference.posterior import Posterior
    from estimand.loading import load
    from estimand.metrics.features.network import FeatureNetwork
    from estimand.representation.latents import latents
    from estimand.runs.run import Run
    from estimand.runs.train import train
    from estimand.scores.score import score
    from estimand.studies.findings import Study
    from estimand.studies.study import study

__all__ = [
    "Comparison",
    "DivergedError",
    "EstimandError",
    "Estimate",
    "FeatureNetwork",
    "GradientError",
    "Graph",
    "Guide",
    "Images",
    "ImproperPosteriorError",
    "InputError",
    "Posterior",
    "Results",
    "Run",
    "Study",
    "UnreliableFitWarning",
    "compare_estimators",
    "distributions",
    "estimators",
    "expectation",
    "fit",
    "latents",
    "load",
    "load_images",
    "metrics",
    "policy",
    "score",
    "smooth",
    "study",
    "train",
]

_MODULES = {
    "distributions": "distributions",
    "estimators": "gradients.estimators",
    "metrics": "metrics",
    "policy": "policy",
}
_HOMES = {
    "Estimate": "estimate",
    "Results": "estimate",
    "Graph": "gradients",
    "expectation": "gradients",
    "smooth": "gradients",
    "Comparison": "gradients.comparison",
    "compare_estimators": "gradients.comparison",
    "fit": "inference.fitting",
    "Guide": "inference.guides",
    "Posterior": "inference.posterior",
    "Images": "data",
    "load_images": "data",
    "Run": "runs.run",
    "load": "loading",
    "train": "runs.train",
    "study": "studies.study",
    "Study": "studies.findings",
    "score": "scores.score",
    "latents": "representation.latents",
    "FeatureNetwork": "metrics.features.network",
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"estimand.{_MODULES[name]}")
    if name in _HOMES:
        return getattr(import_module(f"estimand.{_HOMES[name]}"), name)
    if name == "__version__":
        return import_module("importlib.metadata").version("estimand")
    raise AttributeError(f"module 'estimand' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
