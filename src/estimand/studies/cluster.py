"""Trials on a Dask cluster. The scheduler holds on to each until its outcome is on our disk."""

import logging
import warnings
from collections.abc import Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from typing import Any

from distributed import Client, KilledWorker

from estimand.errors import InputError
from estimand.processes import WorkerLostError
from estimand.studies.working import Job, work

CONNECT_SECONDS = 10
GONE = "The scheduler is gone. Finished trials are kept: repeat the command."
DASK_LOG = logging.getLogger("distributed.client")


class Cluster:
    """One trial for each worker, however many threads it has. Workers may come and go."""

    def __init__(self, address: str) -> None:
        try:
            self.client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask scheduler answers at {address} ({error}). Start one with `dask "
                "scheduler`, and give the address that it prints."
            ) from error
        self.idle: list[str] = []
        self.served: set[str] = set()
        self.running: dict[str, tuple[Any, str]] = {}
        DASK_LOG.addFilter(self._is_connected)  # Or it logs tracebacks as it tries to reconnect.

    def has_room(self) -> bool:
        """It also gives up the jobs whose workers have gone."""
        with self._scheduler():
            tasks = self.client.processing()
            for held, worker in self.running.values():
                if worker not in tasks:
                    held.cancel(force=True)
        chosen = {worker for _, worker in self.running.values()}
        self.idle = [worker for worker in tasks if not tasks[worker] and worker not in chosen]
        return bool(self.idle)

    def under_way(self, job: Job) -> Future[Any] | None:
        with self._scheduler():
            published = self.client.get_dataset(_key(job), default=None)
        return published and self._watched(job, *published)

    def submit(self, job: Job, data: bytes, insist: bool) -> Future[Any]:
        worker = min(self.idle, key=lambda address: address not in self.served)
        sent = data if insist or worker not in self.served else None
        # Dask warns of a large graph.
        with self._scheduler(), warnings.catch_warnings(action="ignore", category=UserWarning):
            held = self.client.submit(work, job, sent, pure=False, workers=[worker])
            self.client.publish_dataset((held, worker), name=_key(job), override=True)
        self.served.add(worker)
        return self._watched(job, held, worker)

    def release(self, job: Job, lost: bool) -> None:
        with self._scheduler():
            self.client.unpublish_dataset(_key(job))
        del self.running[_key(job)]

    def close(self) -> None:
        try:
            self.client.close()
        finally:
            DASK_LOG.removeFilter(self._is_connected)

    def _is_connected(self, _: object = None) -> bool:
        return self.client.status == "running"

    @contextmanager
    def _scheduler(self) -> Iterator[None]:
        """Around each call that needs it."""
        if not self._is_connected():
            raise InputError(GONE)
        try:
            yield
        except OSError as error:
            raise InputError(GONE) from error

    def _watched(self, job: Job, held: Any, worker: str) -> Future[Any]:
        self.running[_key(job)], future = (held, worker), Future[Any]()

        def pass_on(held: Any) -> None:
            try:
                future.set_result(held.result())
            except BaseException as error:
                if not self._is_connected():  # Which must not count against the trial.
                    future.set_exception(InputError(GONE))
                else:
                    lost = isinstance(error, KilledWorker | CancelledError)
                    future.set_exception(WorkerLostError(str(error)) if lost else error)

        held.add_done_callback(pass_on)
        return future


def _key(job: Job) -> str:
    return f"estimand-{job.study}-{job.trial.name}"
