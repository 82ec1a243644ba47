"""Where trials run: processes of our own, or the user's executor. `cluster` adds Dask."""

import os
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import ExitStack
from typing import Any, Protocol

import jax

from estimand.errors import EstimandError
from estimand.parallel import cores
from estimand.processes import Worker, WorkerLostError
from estimand.studies.cores import claimed_core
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


class Processes:
    """Up to `count` workers of our own, each with one job at a time. One that dies is replaced.

    `hire` starts the worker for a seat, and leaves in `held` what must be let go at the end.
    """

    def __init__(self, count: int, hire: Callable[[int], Worker], held: ExitStack) -> None:
        self.count, self.hire, self.held = count, hire, held
        self.workers: dict[int, Worker] = {}
        self.taken: dict[str, int] = {}
        self.served: set[int] = set()

    def start_early(self, count: int) -> None:
        """Their imports run while the images are read."""
        for seat in range(min(count, self.count)):
            self._worker(seat).submit(forget, "")

    def has_room(self) -> bool:
        return len(self.taken) < self.count

    def under_way(self, job: Job) -> None:
        return None

    def submit(self, job: Job, data: bytes, insist: bool) -> Future[Any]:
        seat = self.taken[job.trial.name] = min(set(range(self.count)) - set(self.taken.values()))
        sent = data if insist or seat not in self.served else None
        self.served.add(seat)
        try:
            return self._worker(seat).submit(work, job, sent)
        except WorkerLostError as error:  # It died while it was idle.
            (lost := Future[Any]()).set_exception(error)
            return lost

    def release(self, job: Job, lost: bool) -> None:
        seat = self.taken.pop(job.trial.name)
        if lost:
            self.served.discard(seat)
            self.workers.pop(seat).stop()

    def close(self) -> None:
        with self.held:
            for worker in self.workers.values():
                worker.stop()

    def _worker(self, seat: int) -> Worker:
        if seat not in self.workers:
            self.workers[seat] = self.hire(seat)
        return self.workers[seat]


class OnExecutor:
    """The user's executor, which chooses the worker for each job and outlives the study."""

    def __init__(self, executor: Executor, workers: int | None) -> None:
        # No executor says how many workers it has, but the standard ones keep the number.
        self.count = workers or getattr(executor, "_max_workers", None) or cores()
        self.executor, self.study = executor, ""
        self.running, self.unserved = 0, self.count

    def has_room(self) -> bool:
        return self.running < self.count

    def under_way(self, job: Job) -> None:
        return None

    def submit(self, job: Job, data: bytes, insist: bool) -> Future[Any]:
        new = self.unserved > 0
        self.study, self.running = job.study, self.running + 1
        self.unserved = max(0, self.unserved - 1)
        try:
            return self.executor.submit(work, job, data if new or insist else None)
        except BrokenExecutor as error:
            raise EstimandError(
                f"The executor is broken ({error}). Finished trials are kept: call again with a "
                "new one."
            ) from error

    def release(self, job: Job, lost: bool) -> None:
        self.running -= 1
        if lost:
            self.unserved += 1

    def close(self) -> None:
        forget(self.study)  # Threads hold the images in this process.


def local_processes(workers: int | None, jobs: int) -> Processes:
    """Each has one core, or one GPU, so that a minute means the same however many there are."""
    held = ExitStack()
    if jax.default_backend() == "gpu":
        listed = os.environ.get("CUDA_VISIBLE_DEVICES")
        gpus = listed.split(",") if listed else [str(at) for at in range(jax.local_device_count())]

        def on_gpu(seat: int) -> Worker:
            own = {"CUDA_VISIBLE_DEVICES": gpus[seat], "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
            return Worker(max(1, cores() // len(gpus)), (), **own)

        return Processes(min(workers or len(gpus), len(gpus)), on_gpu, held)
    cpus = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
    mine: dict[int, int] = {}

    def on_core(seat: int) -> Worker:
        if cpus and seat not in mine:
            others = [cpu for cpu in cpus if cpu not in mine.values()]
            mine[seat] = held.enter_context(claimed_core(others))
        return Worker(1, [mine[seat]] if cpus else [])

    pool = Processes(min(workers or MOST_LOCAL, len(cpus) or cores()), on_core, held)
    pool.start_early(jobs)
    return pool
