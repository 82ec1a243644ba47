"""Settings from Optuna, for a search that is guided by its earlier trials."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from estimand.errors import InputError, needs_extra
from estimand.studies.ranges import Between, Space


def sampler_name(sampler: Any) -> str:
    if hasattr(sampler, "sample_independent"):
        return type(sampler).__name__
    if (name := str(sampler).lower()) not in ("random", "tpe"):
        raise InputError(f"sampler must be random, tpe or one of Optuna's; got {sampler!r}.")
    if name == "tpe":
        with needs_extra("study", "The sampler tpe"):
            import optuna  # noqa: F401
    return name


def seeded_tpe(seed: int, number: int, trials: int) -> Any:
    from optuna.samplers import TPESampler

    own = int(np.random.default_rng([seed, number]).integers(2**32))
    return TPESampler(seed=own, n_startup_trials=min(10, max(2, trials // 3)))


def ask(sampler: Any, space: Space, past: Iterable[tuple[dict[str, Any], float]]) -> dict[str, Any]:
    """Optuna's study is made afresh from `past` settings and losses, so it need not be stored."""
    import optuna
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

    kinds: Any = {int: IntDistribution, float: FloatDistribution}
    shapes = {
        name: kinds[type(x.low)](x.low, x.high, log=x.log)
        if isinstance(x, Between)
        else CategoricalDistribution(x.extremes)
        for name, x in space.items()
    }
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        search = optuna.create_study(sampler=sampler)
        for settings, loss in past:
            told = {"params": settings, "distributions": shapes, "value": loss}
            search.add_trial(optuna.trial.create_trial(**told))  # type: ignore[arg-type]
        return search.ask(shapes).params
    finally:
        optuna.logging.set_verbosity(verbosity)
