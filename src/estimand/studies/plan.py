"""What a study will do, and which trials are due, given those that have finished."""

import math
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np

from estimand.runs.settings import Settings
from estimand.studies.ranges import Space
from estimand.studies.samplers import ask, seeded_tpe

SEARCH, RERUN, KEEP = "search", "rerun", "keep"
DONE, DIVERGED, FAILED = "done", "diverged", "failed"


@dataclass(frozen=True)
class Trial:
    """One job. It searches for settings, reruns the best, or makes the best rerun a whole run.

    Attributes:
        status: None until it has finished.
        scores: By "validation_NAME", and for a rerun by "test_NAME" too.
        total_seconds: With compilation and scoring.
        cause: Why it failed, if it did.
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
    cause: str | None = None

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
        past = [(x.settings, x.loss) for x in finished(known, trial.model, SEARCH)]
        sampler = sampler or seeded_tpe(self.seed, trial.number, self.trials)
        return replace(trial, settings=ask(sampler, self.spaces[trial.model], past))

    def drawn(self, model: str, number: int) -> dict[str, Any]:
        space = self.spaces[model]
        # Every model gets the same luck, which matters when trials are few.
        draws = (np.random.default_rng([self.seed, number, zlib.crc32(x.encode())]) for x in space)
        return {name: space[name].at(rng.random()) for name, rng in zip(space, draws, strict=True)}

    @staticmethod
    def _best(known: Mapping[str, Trial], model: str, stage: str, count: int) -> Trial | None:
        own = finished(known, model, stage)
        best = min(own, key=lambda trial: trial.loss) if len(own) == count else None
        return best if best and best.status == DONE else None


def finished(known: Mapping[str, Trial], model: str, stage: str) -> list[Trial]:
    own = (x for x in known.values() if (x.model, x.stage) == (model, stage) and x.status)
    return sorted(own, key=lambda trial: trial.number)


def with_failures_reopened(known: Mapping[str, Trial]) -> dict[str, Trial]:
    """Failed trials are due again, unless a later stage has gone on without them."""
    stages, found = (SEARCH, RERUN, KEEP), dict(known)
    for name, trial in known.items():
        later = stages[stages.index(trial.stage) + 1 :]
        built_on = (x for x in known.values() if x.model == trial.model and x.stage in later)
        if trial.status == FAILED and all(x.status in (None, FAILED) for x in built_on):
            found[name] = replace(trial, status=None, cause=None)
    return found
