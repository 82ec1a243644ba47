"""What a worker does. It needs no disk but its own, and keeps a study's images between trials."""

import pickle
import time
from collections import OrderedDict
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from estimand.errors import DivergedError, InputError
from estimand.runs.dataset import Dataset
from estimand.runs.families import family_of
from estimand.runs.family import Own
from estimand.runs.folder import Manifest
from estimand.runs.held_out import hold_out
from estimand.runs.run import Run
from estimand.runs.sampling import sample_images
from estimand.storage.caches import keep_compilations
from estimand.storage.folders import LOCK
from estimand.storage.trees import named_arrays, with_named_arrays
from estimand.studies.judge import Judge
from estimand.studies.plan import DIVERGED, DONE, KEEP, RERUN, Trial
from estimand.training.batches import Batches
from estimand.training.budget import Budget
from estimand.training.history import History
from estimand.training.loop import Learner, run_loop

SHOWN_SAMPLES, STUDIES_AT_A_TIME = 32, 2
_held: OrderedDict[str, tuple[Dataset, Judge]] = OrderedDict()


class Outcome(NamedTuple):
    """A rerun brings `samples` and `weights`, and the job that keeps one, a run's `files`."""

    trial: Trial
    samples: np.ndarray | None = None
    weights: dict[str, np.ndarray] | None = None
    history: History | None = None
    files: dict[str, bytes] | None = None


@dataclass(frozen=True)
class Job:
    study: str
    trial: Trial
    manifest: Manifest
    earlier: Outcome | None = None  # The rerun to keep.


def work(job: Job, data: bytes | None) -> Outcome | None:
    """None asks for the job again, with the `data`: a pickled dataset and judge."""
    started, wanted = time.monotonic(), job.manifest.versions["estimand"]
    if wanted != (own := version("estimand")):
        raise InputError(f"A worker has estimand {own}. Install {wanted} there.")
    if job.study not in _held:
        if data is None:
            return None
        keep_compilations()
        _held[job.study] = pickle.loads(data)
    _held.move_to_end(job.study)
    dataset, judge = _held[job.study]
    while len(_held) > STUDIES_AT_A_TIME:
        _held.popitem(last=False)
    try:
        outcome = _attempt(job, dataset, judge)
    except DivergedError:
        outcome = Outcome(replace(job.trial, status=DIVERGED))
    except Exception as error:
        error.add_note(f"In the trial {job.trial.name}, with {job.trial.settings}.")
        raise
    return outcome._replace(trial=replace(outcome.trial, total_seconds=time.monotonic() - started))


def forget(study: str) -> None:
    _held.pop(study, None)


def _attempt(job: Job, dataset: Dataset, judge: Judge) -> Outcome:
    recipe, trial = job.manifest.recipe, replace(job.trial, status=DONE)
    stages: list[tuple[Any, History]] = []

    def loop(title: str, learner: Learner, batches: Batches, budget: Budget) -> tuple[Any, History]:
        """The first stage gets the whole budget. A GAN's second is only for a kept run."""
        untrained = learner.weights(learner.state)
        if stages and not job.earlier:
            return untrained, History()
        if stages:  # Other workers may be waiting for this one to end.
            minutes = recipe.minutes and min(budget.seconds / 60, recipe.minutes / 8)
            return run_loop(
                learner, batches, replace(budget, minutes=minutes), compiling_counts=False
            )
        if job.earlier and job.earlier.weights and job.earlier.history:
            stages.append((with_named_arrays(untrained, job.earlier.weights), job.earlier.history))
        else:
            budget = replace(budget, minutes=recipe.minutes)
            stages.append(run_loop(learner, batches, budget, compiling_counts=False))
        return stages[0]

    family = family_of(recipe.model)
    blank = family.build(recipe, dataset.training_sample(1 << 24).pixels, Own())
    model, history = family.learn(blank, recipe, dataset, loop)
    if trial.stage == KEEP:
        with TemporaryDirectory() as folder:
            Run(model, job.manifest, history, hold_out(model, recipe, dataset)).save(folder)
            files = {x.name: x.read_bytes() for x in Path(folder).iterdir() if x.name != LOCK}
        return Outcome(trial, files=files)
    trial = replace(trial, steps=history.step, train_seconds=history.seconds)
    if history.progress < 1:  # A GAN that stops being finite hands back its earlier weights.
        return Outcome(replace(trial, status=DIVERGED))
    scores: dict[str, float] = {}
    for at, part in enumerate(("validation", "test") if trial.stage == RERUN else ("validation",)):
        seed, noise = recipe.seed + 2 + at, recipe.pixel_noise(False)  # Training validates at + 1.
        samples = sample_images(model, judge.samples_for(part), seed, noise)
        scores |= judge.scores(part, samples)
    if (trial := replace(trial, scores=scores)).stage != RERUN:
        return Outcome(trial)
    return Outcome(trial, samples[:SHOWN_SAMPLES].copy(), named_arrays(stages[0][0]), history)
