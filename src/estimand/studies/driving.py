"""Keeping the workers busy, and putting each outcome on the disk as it comes."""

from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace
from pathlib import Path
from typing import Any

from estimand.errors import EstimandError
from estimand.processes import WorkerLostError
from estimand.studies import folder as files
from estimand.studies.plan import Plan, Trial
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
    known = files.read_trials(folder)
    running: dict[Future[Any], Job] = {}
    losses: dict[str, int] = {}
    listed = 0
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
        if (ended := sum(bool(trial.status) for trial in known.values())) > listed:
            files.write_table(folder, plan, known.values())
        report(
            (listed := ended) / plan.jobs,
            f"{len(running)} running" if running else "waiting for a worker",
        )
        # The spare future makes it wait for workers to join, even if nothing is running.
        for future in wait([*running, Future()], timeout=1, return_when=FIRST_COMPLETED).done:
            name = (job := running.pop(future)).trial.name
            lost = future.cancelled() or isinstance(future.exception(), WorkerLostError)
            try:
                if lost:
                    losses[name] = losses.get(name, 0) + 1
                elif outcome := future.result():
                    record(outcome)
                else:
                    lacking.add(name)
            finally:
                if lost or future.exception() or name in lacking or known[name].status:
                    pool.release(job, lost)
            if losses.get(name) == MOST_LOSSES:
                raise EstimandError(
                    f"The worker died {MOST_LOSSES} times on {name}, perhaps for want of memory. "
                    "Finished trials are kept: repeat the command with fewer --workers."
                )
