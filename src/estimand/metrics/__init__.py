"""Arrays and callables in, `Estimate`s out. Nothing here knows a model class."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from estimand.metrics.annealing import annealed_likelihood
    from estimand.metrics.classes import inception_score
    from estimand.metrics.copying import copied_features
    from estimand.metrics.frechet import frechet_distance
    from estimand.metrics.kernel import kernel_distance
    from estimand.metrics.neighbours import neighbour_metrics
    from estimand.metrics.samples import compare_features

__all__ = [
    "annealed_likelihood",
    "compare_features",
    "copied_features",
    "frechet_distance",
    "inception_score",
    "kernel_distance",
    "neighbour_metrics",
]
_HOMES = {
    "annealed_likelihood": "annealing",
    "compare_features": "samples",
    "copied_features": "copying",
    "frechet_distance": "frechet",
    "inception_score": "classes",
    "kernel_distance": "kernel",
    "neighbour_metrics": "neighbours",
}


def __getattr__(name: str) -> Any:
    """Imported when first used, so that scoring features never waits for JAX."""
    if name not in _HOMES:
        raise AttributeError(f"module 'estimand.metrics' has no attribute {name!r}")
    return getattr(import_module(f"estimand.metrics.{_HOMES[name]}"), name)
