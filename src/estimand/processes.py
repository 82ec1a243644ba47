"""A helper process that needs no `__main__` guard, and never outlives its parent."""

import os
import signal
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, Future, wait
from contextlib import suppress
from typing import Any

from loky import ProcessPoolExecutor

WorkerLostError = BrokenExecutor
THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
# loky would restart a process that grows by 300 MB, and its globals would be lost.
KEEP_RUNNING = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"}


class Worker:
    """One process, which does its jobs in order and keeps its globals between them."""

    def __init__(self, threads: int, cpus: Sequence[int] = (), **variables: str) -> None:
        self._pool = ProcessPoolExecutor(
            1,
            initializer=_settle_in,
            initargs=(os.getpid(), cpus),
            env=dict.fromkeys(THREAD_LIMITS, str(threads)) | KEEP_RUNNING | variables,
        )

    def submit(self, job: Callable[..., Any], *arguments: Any) -> Future[Any]:
        return self._pool.submit(job, *arguments)

    def stop(self, *last_job: Any) -> None:
        """Give it a second for any `last_job`, and end it."""
        if last_job:
            with suppress(WorkerLostError):
                wait([self.submit(*last_job)], timeout=1)
        self._pool.shutdown(kill_workers=True)


def _settle_in(parent: int, cpus: Sequence[int]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    os.dup2(2, 1)  # So that nothing it prints gets into the parent's results.
    if cpus:
        os.sched_setaffinity(0, cpus)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
