"""What a study will do, and which trials are due, given those that have finished."""

import math
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np

from estimand.errors import InputError, needs_extra
from estimand.runs.settings import Settings
from estimand.studies.ranges import Between, Space

SEARCH, RERUN, KEEP = "search", "rerun", "keep"
DONE, DIVERGED = "done", "diverged"


@dataclass(frozen=True)
class Trial:
    """One job. It searches for settings, reruns the best, or makes the best rerun a whole run.

    Attributes:
        status: None until it has finished.
        scores: By "validation_NAME", and for a rerun by "test_NAME" too.
        total_seconds: With compilation and scoring.
    """

    model: str
    stage: str
    number: int
    seed: int
    settings: dict[str, Any]
    status: str | None = None
    scores: dict[str, float] = field(default_factory=dict)
    steps: int | None = None
    train_seconds: float = 0.0
    total_seconds: float = 0.0
    attempts: int = 0

    @property
    def name(self) -> str:
        return f"{self.model}-{self.stage}-{self.number}"

    @property
    def loss(self) -> float:
        """What every choice is made by."""
        return self.scores.get("validation_frechet", math.inf)


@dataclass(frozen=True)
class Plan:
    spaces: dict[str, Space]
    trials: int
    seeds: int
    minutes: float | None
    epochs: float | None
    seed: int
    sampler: str

    def settings(self, trial: Trial) -> Settings:
        fixed: dict[str, Any] = {"minutes": self.minutes, "epochs": self.epochs}
        return Settings(model=trial.model, seed=trial.seed, **fixed, **trial.settings)

    @property
    def jobs(self) -> int:
        return len(self.spaces) * (self.trials + self.seeds + 1)

    def due(self, known: Mapping[str, Trial]) -> Iterator[Trial]:
        """The models take turns, so that a change in the machine's speed meets all alike.

        A new trial of the search has no settings yet.
        """
        for number, model in self._turns(self.trials):
            trial = Trial(model, SEARCH, number, self.seed + number, {})
            if trial.name in known:
                yield from [known[trial.name]] * (known[trial.name].status is None)
            else:
                yield trial
        best = {model: self._best(known, model, SEARCH, self.trials) for model in self.spaces}
        later = [
            Trial(model, RERUN, number, self.seed + self.trials + number, chosen.settings)
            for number, model in self._turns(self.seeds)
            if (chosen := best[model])
        ]
        for model in self.spaces:
            if chosen := self._best(known, model, RERUN, self.seeds):
                later.append(Trial(model, KEEP, chosen.number, chosen.seed, chosen.settings))
        yield from (trial for trial in later if known.get(trial.name, trial).status is None)

    def _turns(self, rounds: int) -> Iterator[tuple[int, str]]:
        """Each round starts one model on, or a model could stay on one worker throughout."""
        models = list(self.spaces)
        for number, at in product(range(rounds), range(len(models))):
            yield number, models[(number + at) % len(models)]

    def proposed(self, trial: Trial, known: Mapping[str, Trial], sampler: Any) -> Trial:
        if trial.stage != SEARCH or trial.name in known:
            return trial
        if self.sampler == "random":
            return replace(trial, settings=self.drawn(trial.model, trial.number))
        space, past = self.spaces[trial.model], finished(known, trial.model, SEARCH)
        return replace(trial, settings=_by_optuna(space, past, sampler or self._tpe(trial.number)))

    def drawn(self, model: str, number: int) -> dict[str, Any]:
        space = self.spaces[model]
        # Every model gets the same luck, which matters when trials are few.
        draws = (np.random.default_rng([self.seed, number, zlib.crc32(x.encode())]) for x in space)
        return {name: space[name].at(rng.random()) for name, rng in zip(space, draws, strict=True)}

    def _tpe(self, number: int) -> Any:
        from optuna.samplers import TPESampler

        seed = int(np.random.default_rng([self.seed, number]).integers(2**32))
        return TPESampler(seed=seed, n_startup_trials=min(10, max(2, self.trials // 3)))

    @staticmethod
    def _best(known: Mapping[str, Trial], model: str, stage: str, count: int) -> Trial | None:
        own = finished(known, model, stage)
        best = min(own, key=lambda trial: trial.loss) if len(own) == count else None
        return best if best and best.status == DONE else None


def finished(known: Mapping[str, Trial], model: str, stage: str) -> list[Trial]:
    own = (x for x in known.values() if (x.model, x.stage) == (model, stage) and x.status)
    return sorted(own, key=lambda trial: trial.number)


def sampler_name(sampler: Any) -> str:
    if hasattr(sampler, "sample_independent"):
        return type(sampler).__name__
    if (name := str(sampler).lower()) not in ("random", "tpe"):
        raise InputError(f"sampler must be random, tpe or one of Optuna's; got {sampler!r}.")
    if name == "tpe":
        with needs_extra("study", "The sampler tpe"):
            import optuna  # noqa: F401
    return name


def _by_optuna(space: Space, past: Sequence[Trial], sampler: Any) -> dict[str, Any]:
    """Its study is made afresh from our own records, so nothing else need be stored."""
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
        for trial in past:
            told = {"params": trial.settings, "distributions": shapes, "value": trial.loss}
            search.add_trial(optuna.trial.create_trial(**told))  # type: ignore[arg-type]
        return search.ask(shapes).params
    finally:
        optuna.logging.set_verbosity(verbosity)
