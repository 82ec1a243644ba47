"""Keeping the workers busy, and putting each outcome on the disk as it comes."""

from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace
from pathlib import Path
from typing import Any

from estimand.errors import EstimandError
from estimand.processes import WorkerLostError
from estimand.studies import folder as files
from estimand.studies.plan import FAILED, KEEP, Plan, Trial, with_failures_reopened
from estimand.studies.pools import Pool
from estimand.studies.working import Job, Outcome

MOST_LOSSES = 3


def drive(
    folder: Path,
    plan: Plan,
    sampler: Any,
    pool: Pool,
    job_for: Callable[[Trial], Job],
    data: bytes,
    report: Callable[[float, str], None],
) -> None:
    known = with_failures_reopened(files.read_trials(folder))
    running: dict[Future[Any], Job] = {}
    losses = Counter[str]()
    tabled = 0
    lacking: set[str] = set()  # The trials whose worker asked for the data.

    def waiting() -> Iterator[Trial]:
        names = {job.trial.name for job in running.values()}
        return (trial for trial in plan.due(known) if trial.name not in names)

    def record(outcome: Outcome) -> None:
        files.write_outcome(folder, outcome)
        known[outcome.trial.name] = outcome.trial

    for job in map(job_for, [trial for trial in known.values() if trial.status is None]):
        if future := pool.under_way(job):
            running[future] = job
    while running or any(waiting()):
        while pool.has_room() and (trial := next(waiting(), None)):
            attempts = known.get(trial.name, trial).attempts + (trial.name not in lacking)
            job = job_for(replace(plan.proposed(trial, known, sampler), attempts=attempts))
            record(Outcome(job.trial))  # So that it has the same settings if it must be run again.
            running[pool.submit(job, data, trial.name in lacking)] = job
            lacking.discard(trial.name)
        if (ended := sum(bool(trial.status) for trial in known.values())) > tabled:
            files.write_table(folder, plan, known.values())
            tabled = ended
        report(ended / plan.jobs, f"{len(running)} running" if running else "waiting for a worker")
        # The spare future makes it wait for workers to join, even if nothing is running.
        for future in wait([*running, Future()], timeout=1, return_when=FIRST_COMPLETED).done:
            name = (job := running.pop(future)).trial.name
            if cause := _cause_of_loss(future):
                losses[name] += 1
                if losses[name] == MOST_LOSSES and job.trial.stage == KEEP:
                    pool.release(job, lost=True)
                    raise EstimandError(
                        f"Saving the best run of {job.trial.model} failed on every try: {cause}. "
                        "Finished trials are kept: repeat the command with fewer --workers."
                    )
                if losses[name] == MOST_LOSSES:
                    record(Outcome(replace(job.trial, status=FAILED, cause=cause)))
            elif error := future.exception():
                pool.release(job, lost=False)  # Or the next driver would collect the same error.
                raise error
            elif outcome := future.result():
                record(outcome)
            else:
                lacking.add(name)
            pool.release(job, lost=bool(cause))


def _cause_of_loss(future: Future[Any]) -> str | None:
    """What ended a job, if another try on a new worker might fare better."""
    if future.cancelled() or isinstance(error := future.exception(), WorkerLostError):
        return "its worker died, perhaps killed for want of memory"
    if isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error):  # XLA's name for it.
        return "it ran out of memory"
    return None
