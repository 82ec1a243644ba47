"""Where trials run: processes of our own, or the user's executor. `cluster` adds Dask."""

import os
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, Future
from typing import Any, Protocol

import jax

from estimand.errors import EstimandError
from estimand.parallel import cores
from estimand.processes import Worker
from estimand.studies.working import Job, forget, work

MOST_LOCAL = 16  # Each holds its own copy of the images.


class Pool(Protocol):
    def has_room(self) -> bool: ...

    def under_way(self, job: Job) -> Future[Any] | None:
        """The job as an earlier driver left it, if it has outlived that."""

    def submit(self, job: Job, data: bytes, insist: bool) -> Future[Any]:
        """The `data` goes along only to a worker that has not had it, or if told to `insist`."""

    def release(self, job: Job, lost: bool) -> None:
        """Its outcome is on the disk, or it was `lost` with its worker."""

    def close(self) -> None: ...


class Seats:
    """A fixed number of workers, each with one job at a time."""

    def __init__(self, count: int, hire: Callable[[int], Any]) -> None:
        self.count, self.hire = count, hire
        self.workers: dict[int, Any] = {}
        self.taken: dict[str, int] = {}
        self.served: set[int] = set()

    def has_room(self) -> bool:
        return len(self.taken) < self.count

    def under_way(self, job: Job) -> None:
        return None

    def submit(self, job: Job, data: bytes, insist: bool) -> Future[Any]:
        seat = min(set(range(self.count)) - set(self.taken.values()))
        if seat not in self.workers:
            self.workers[seat] = self.hire(seat)
        new = seat not in self.served
        self.served.add(seat)
        self.taken[job.trial.name], self.study = seat, job.study
        try:
            return self.workers[seat].submit(work, job, data if new or insist else None)
        except BrokenExecutor as error:
            if not isinstance(self.workers[seat], Worker):
                raise EstimandError(
                    f"The executor is broken ({error}). Finished trials are kept: call again with "
                    "a new one."
                ) from error
            (lost := Future[Any]()).set_exception(error)
            return lost

    def release(self, job: Job, lost: bool) -> None:
        seat = self.taken.pop(job.trial.name)
        if lost:
            self.served.discard(seat)
            if isinstance(worker := self.workers.pop(seat), Worker):
                worker.stop()

    def close(self) -> None:
        for worker in self.workers.values():
            if isinstance(worker, Worker):
                worker.stop()
            else:
                forget(self.study)  # Threads hold the images in this process.


def local_processes(workers: int | None, jobs: int) -> Seats:
    """Each has one core, or one GPU, so that a minute means the same however many there are."""
    if jax.default_backend() == "gpu":
        listed = os.environ.get("CUDA_VISIBLE_DEVICES")
        gpus = listed.split(",") if listed else [str(at) for at in range(jax.local_device_count())]

        def on_gpu(seat: int) -> Worker:
            own = {"CUDA_VISIBLE_DEVICES": gpus[seat], "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
            return Worker(max(1, cores() // len(gpus)), (), **own)

        return Seats(min(workers or len(gpus), len(gpus)), on_gpu)
    cpus = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
    count = min(workers or MOST_LOCAL, len(cpus) or cores())
    seats = Seats(count, lambda seat: Worker(1, cpus[seat : seat + 1]))
    for seat in range(min(count, jobs)):  # Their imports run while the images are read.
        seats.workers[seat] = seats.hire(seat)
        seats.workers[seat].submit(forget, "")
    return seats


def on_executor(executor: Executor, workers: int | None) -> Seats:
    """No executor says how many workers it has, but the standard ones keep the number."""
    return Seats(workers or getattr(executor, "_max_workers", None) or cores(), lambda _: executor)
