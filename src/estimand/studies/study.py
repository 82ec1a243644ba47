"""`study`: images and models in, a fair comparison out."""

import secrets
from collections.abc import Sequence
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np

from estimand.data import ImageSource
from estimand.data.load import LabelSource
from estimand.errors import InputError, check_whole, needs_extra
from estimand.runs.dataset import Dataset, gather
from estimand.runs.family import Own
from estimand.runs.settings import Settings
from estimand.runs.train import new_manifest
from estimand.scores.extraction import Extractor, Features
from estimand.storage import folders, manifests, read_arrays, write_arrays
from estimand.studies import folder as files
from estimand.studies.driving import drive
from estimand.studies.findings import Study
from estimand.studies.judge import Judge
from estimand.studies.plan import KEEP, SEARCH, Plan, Trial
from estimand.studies.pools import OnExecutor, Pool, local_processes
from estimand.studies.ranges import RangeSource, read_ranges
from estimand.studies.samplers import sampler_name
from estimand.studies.working import SHOWN_SAMPLES, Job
from estimand.training.progress import progress_bar

MAX_TRIALS, MAX_SEEDS = 1000, 100


def study(
    images: ImageSource,
    models: str | Sequence[str] = ("vae", "gan"),
    *,
    out: folders.PathLike,
    trials: int = 6,
    minutes: float | None = None,
    epochs: float | None = None,
    seeds: int = 3,
    seed: int = 0,
    ranges: RangeSource = "narrow",
    sampler: Any = "random",
    features: Features = "local",
    test: ImageSource | None = None,
    labels: LabelSource | None = None,
    size: int | tuple[int, int] | None = None,
    value_range: tuple[float, float] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    executor: Executor | None = None,
    progress: bool = True,
) -> Study:
    """Tune each of `models` with the same budget, and rerun its best settings over seeds.

    Args:
        out: The study's folder. The same call again goes on from where it stopped.
        trials: How many settings each model tries.
        minutes: The training time of each trial, without compilation (default 1).
        epochs: Passes over the images in each trial, in place of `minutes`.
        seeds: How often the best settings are trained again, to be scored on the test images.
        ranges: "narrow", "wide", or a TOML file or dict that changes those.
        sampler: "random", "tpe", or one of Optuna's samplers.
        features: The network that scores every trial, as for `score`.
        workers: How many trials run at once. By default one for each core or GPU.
        scheduler: The address of a Dask scheduler, whose workers then run the trials.
        executor: Your own `concurrent.futures.Executor`, to do the same.

    Raises:
        InputError: The images or settings are wrong, or `out` holds something else.
    """
    budget = Settings(minutes=1 if minutes is epochs is None else minutes, epochs=epochs)
    check_whole("trials", trials, 1, MAX_TRIALS)
    check_whole("seeds", seeds, 1, MAX_SEEDS)
    check_whole("seed", seed, 0, 2**62)
    if workers is not None:
        check_whole("workers", workers, 1, 10_000)
    names, asked, extractor = _model_names(models), read_ranges(ranges), Extractor(features)
    search, folder = sampler_name(sampler), Path(out).expanduser()
    if manifests.kind_of(folder) != files.FORMAT and not folders.is_vacant(folder):
        raise InputError(f"{folder} holds something else, and is never overwritten. Change --out.")
    with closing(_pool(workers, scheduler, executor, trials * len(names))) as pool:
        dataset = gather(images, test, labels=labels, size=size, value_range=value_range)
        spaces = {}
        for name in names:
            usual = new_manifest(replace(budget, model=name), dataset, Own()).recipe
            spaces[name] = asked.for_model(name, usual.learning_rate)
        plan = Plan(
            spaces, int(trials), int(seeds), budget.minutes, budget.epochs, int(seed), search
        )
        _check_settings(plan, dataset)
        judge = Judge.of(dataset, extractor)
        with folders.sole_writer(folder):
            token = _begin(folder, plan, dataset, judge)

            def job_for(trial: Trial) -> Job:
                earlier = files.read_rerun(folder, trial) if trial.stage == KEEP else None
                return Job(
                    token, trial, new_manifest(plan.settings(trial), dataset, Own()), earlier
                )

            data = cloudpickle.dumps((replace(dataset, images=dataset.images.closed()), judge))
            with progress_bar("Trials", progress) as update:
                own = None if isinstance(sampler, str) else sampler
                drive(folder, plan, own, pool, job_for, data, update)
            return _finish(folder)


def _model_names(models: str | Sequence[str]) -> list[str]:
    given = models.replace(",", " ").split() if isinstance(models, str) else list(models)
    names = [str(Settings(model=str(name).strip()).model) for name in given]
    if not names or len(set(names)) < len(names):
        raise InputError(f"Name each model once, as in vae,gan; got {models!r}.")
    return names


def _pool(workers: int | None, scheduler: str | None, executor: Executor | None, jobs: int) -> Pool:
    if scheduler is None:
        return local_processes(workers, jobs) if executor is None else OnExecutor(executor, workers)
    if executor is not None or workers is not None:
        raise InputError("A scheduler brings its own workers. Leave workers and executor out.")
    with needs_extra("study", "A Dask cluster"):
        from estimand.studies.cluster import Cluster
    return Cluster(scheduler)


def _check_settings(plan: Plan, dataset: Dataset) -> None:
    """Refuse now what a trial would refuse hours on: each random draw, and each end of a range."""
    for model, space in plan.spaces.items():
        drawn = [plan.drawn(model, number) for number in range(plan.trials)]
        ends = [drawn[0] | {name: x} for name, own in space.items() for x in own.extremes]
        for settings in drawn + ends:
            new_manifest(plan.settings(Trial(model, SEARCH, 0, 0, settings)), dataset, Own())


def _begin(folder: Path, plan: Plan, dataset: Dataset, judge: Judge) -> str:
    """The name by which workers know this study."""
    record, network = dataset.record, judge.network.recipe
    facts = {
        "images": record.fingerprint,
        "labels": record.labels_fingerprint,
        "features": {name: network.get(name) for name in ("network", "weights_sha256")},
    }
    files.write_plan(folder, plan, facts)
    if not (path := folder / files.REFERENCE).exists():
        recipe = {"images": record.name, "train_images": record.train_images, "features": network}
        recipe |= {f"{part}_images": len(real) for part, real in judge.real.items()}
        reference = {"token": secrets.token_hex(8), "recipe": recipe, "notes": record.notes}
        real = dataset.images.pixels[dataset.train_rows[:SHOWN_SAMPLES]]
        write_arrays(
            path,
            {"real": real, "features": judge.network(real)},
            reference | judge.yardsticks(dataset),
        )
    arrays, reference = read_arrays(path)
    was, now = arrays["features"], judge.network(arrays["real"])
    if was.shape != now.shape or np.linalg.norm(was - now) > 0.01 * np.linalg.norm(was):
        raise InputError(
            f"{folder} began with a network that gave other features, so its scores could not be "
            "compared with new ones. Pass the same features, or choose another --out."
        )
    return str(reference["token"])


def _finish(folder: Path) -> Study:
    from estimand.studies.reporting import study_page  # Matplotlib is slow to import.

    found = Study.load(folder)
    files.write_table(folder, found.plan, found.known.values())
    manifests.write_results(folder, found.results)
    study_page(found).write(folder / folders.REPORT)
    return found
