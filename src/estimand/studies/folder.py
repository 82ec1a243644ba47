"""A study's folder. A file for each trial is the record, and trials.csv is made from those."""

from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from estimand.storage import read_arrays, read_json, write_arrays, write_atomically, write_json
from estimand.storage.files import must_be_whole, write_csv
from estimand.storage.folders import MANIFEST, WEIGHTS
from estimand.storage.manifests import keep_to_plan, read_manifest
from estimand.storage.records import from_record, to_record
from estimand.studies.judge import SCORES
from estimand.studies.plan import KEEP, RERUN, SEARCH, Plan, Trial
from estimand.studies.ranges import Between, OneOf
from estimand.studies.working import Outcome
from estimand.training.history import History

FORMAT, FORMAT_VERSION = "estimand study", 1
TABLE, TRIALS, BEST, REFERENCE = "trials.csv", "trials", "best", "reference.safetensors"


def write_plan(folder: Path, plan: Plan, facts: dict[str, Any]) -> None:
    """Refuses a folder that holds another."""
    keep_to_plan(folder / MANIFEST, FORMAT, FORMAT_VERSION, facts | {"settings": to_record(plan)})


def read_plan(folder: Path) -> Plan:
    record = read_manifest(folder / MANIFEST, FORMAT, FORMAT_VERSION)
    with must_be_whole(folder / MANIFEST):
        return Plan(**vars(from_record(record["settings"], (Plan, Between, OneOf))))


def read_trials(folder: Path) -> dict[str, Trial]:
    known = {}
    for path in sorted((folder / TRIALS).glob("*.json")):
        with must_be_whole(path):
            known[path.stem] = Trial(**read_json(path))
    return known


def write_outcome(folder: Path, outcome: Outcome) -> None:
    """The record goes last, since it is what says that the trial has finished."""
    trial, samples, weights, history, files = outcome
    if weights and history:
        arrays = {f"weights.{name}": array for name, array in weights.items()}
        write_arrays(_arrays(folder, trial), arrays | {"samples": samples}, asdict(history))
    for name, content in sorted((files or {}).items(), key=lambda item: item[0] == WEIGHTS):
        with write_atomically(folder / BEST / trial.model / Path(name).name) as file:
            file.write(content)
    write_json(folder / TRIALS / f"{trial.name}.json", asdict(trial))


def read_rerun(folder: Path, trial: Trial) -> Outcome:
    arrays, record = read_arrays(path := _arrays(folder, trial))
    with must_be_whole(path):
        samples: np.ndarray = arrays.pop("samples")
        weights = {name.removeprefix("weights."): array for name, array in arrays.items()}
        return Outcome(trial, samples, weights, History(**record))


def table_rows(plan: Plan, trials: Iterable[Trial]) -> list[dict[str, Any]]:
    settings = dict.fromkeys(name for space in plan.spaces.values() for name in space)
    scores = dict.fromkeys(f"{part}_{name}" for part in ("validation", "test") for name in SCORES)
    order = {name: at for at, name in enumerate([*plan.spaces, SEARCH, RERUN])}
    listed = (trial for trial in trials if trial.status and trial.stage != KEEP)
    return [
        {name: getattr(trial, name) for name in ("model", "status", "stage", "number", "seed")}
        | (settings | trial.settings | scores | trial.scores)
        | {name: getattr(trial, name) for name in ("steps", "train_seconds", "total_seconds")}
        | {"attempts": trial.attempts}
        for trial in sorted(listed, key=lambda x: (order[x.model], order[x.stage], x.number))
    ]


def write_table(folder: Path, plan: Plan, trials: Iterable[Trial]) -> None:
    if rows := table_rows(plan, trials):
        write_csv(folder / TABLE, rows[0], (row.values() for row in rows))


def _arrays(folder: Path, trial: Trial) -> Path:
    return folder / TRIALS / f"{trial.model}-{RERUN}-{trial.number}.safetensors"
