"""Rollouts over the cores. Each process has its own lanes, and acts for a whole batch at a time."""

import pickle
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import cloudpickle
import numpy as np
from threadpoolctl import ThreadpoolController

from estimand.acting.agent import Actor, Agent
from estimand.acting.batch import Batch
from estimand.acting.hosting import Hosted, make_runner
from estimand.acting.runner import Runner, Seeds, joined, of_lanes
from estimand.errors import InputError
from estimand.processes import Worker, WorkerLostError

_runner: Runner  # In a worker process.


class Crew:
    """This process, and up to `workers - 1` others."""

    def __init__(self, hosted: Hosted, agent: Agent, workers: int) -> None:
        self.hosted, self.own, self.blas = hosted, hosted.runner(agent), ThreadpoolController()
        self.others: list[Worker] = []
        try:
            self.job = cloudpickle.dumps((hosted.make, agent, hosted.horizon))
            self.workers = workers if hosted.make else 1
        except (pickle.PicklingError, TypeError):  # It holds a lock or a socket, say.
            self.workers = 1

    def segments(self, actor: Actor, seeds: Seeds, length: int, fresh: bool) -> Batch:
        self.hosted.check_lanes(len(seeds))
        parts = self._spread("segments", seeds, lambda at: (actor, seeds[at], length, fresh))
        return joined(parts)

    def episodes(self, actor: Actor, seeds: Seeds, explore: bool, own_weights: bool) -> Batch:
        def share(at: slice) -> tuple[Any, ...]:
            return of_lanes(actor, at) if own_weights else actor, seeds[at], explore, own_weights

        parts = self._spread("episodes", seeds, share)
        # Few lengths, since each one is compiled for.
        longest, horizon = max(part.live.shape[1] for part in parts), self.hosted.horizon
        return joined(parts, min(horizon, 4 ** max(3, ((longest - 1).bit_length() + 1) // 2)))

    def close(self) -> None:
        for worker in self.others:
            worker.stop(_work, "close")
        if self.hosted.make:
            self.own.close()

    def _spread(self, task: str, seeds: Seeds, share: Callable[[slice], Any]) -> list[Batch]:
        hands = min(self.workers, len(seeds))
        try:
            self._hire(hands - 1)
        except WorkerLostError as error:
            raise self._lost() from error
        hands = min(self.workers, hands)
        first, *rest = (
            slice(*ends) for ends in pairwise(np.linspace(0, len(seeds), hands + 1, dtype=int))
        )
        sent = [w.submit(_work, task, *share(at)) for w, at in zip(self.others, rest, strict=False)]
        with self.blas.limit(limits=1):
            own = getattr(self.own, task)(*share(first))
        try:
            return [own, *(future.result() for future in sent)]
        except WorkerLostError as error:
            raise self._lost() from error

    def _hire(self, count: int) -> None:
        new = [Worker(threads=1) for _ in range(count - len(self.others))]
        self.others += new
        try:
            for begun in [worker.submit(_begin, self.job) for worker in new]:
                begun.result()
        except (ImportError, AttributeError):  # Its class can be found only in this process.
            self.workers = 1

    def _lost(self) -> InputError:
        return InputError(
            f"A process that ran {self.hosted.name} died. Try --workers 1, which keeps the "
            "environment in this one."
        )


def _begin(job: bytes) -> None:
    global _runner
    _runner = make_runner(*pickle.loads(job))


def _work(task: str, *arguments: Any) -> Any:
    return getattr(_runner, task)(*arguments)
