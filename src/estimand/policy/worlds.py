"""Where rollouts come from: JAX, or Gymnasium on every core."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

import jax
import numpy as np
from jax import Array

from estimand.acting.agent import Actor, Agent
from estimand.acting.batch import Batch
from estimand.errors import check_whole
from estimand.parallel import cores
from estimand.policy.rollouts import Simulated
from estimand.policy.task import Task

if TYPE_CHECKING:
    from estimand.acting.crew import Crew


class Stepped:
    """A world in Gymnasium, with the methods of `Simulated`. Its lanes live in the crew."""

    def __init__(self, task: Task, agent: Agent, crew: "Crew") -> None:
        self.task, self.agent, self.crew, self.under_way = task, agent, crew, False

    def start(self, lanes: int) -> None:
        self.under_way = False

    def segments(
        self, actor: Actor, lanes: None, key: Array, count: int, length: int
    ) -> tuple[None, Batch]:
        fresh, self.under_way = not self.under_way, True
        return None, self.crew.segments(jax.device_get(actor), _seeds(key, count), length, fresh)

    def episodes(
        self, actor: Actor, key: Array, count: int, explore: bool = True, sharing: int = 0
    ) -> Batch:
        seeds = _seeds(key, count, sharing or 1)
        return self.crew.episodes(jax.device_get(actor), seeds, explore, bool(sharing))

    def scores(self, actor: Actor, key: Array, count: int) -> tuple[np.ndarray, np.ndarray]:
        return self.episodes(actor, key, count, explore=False).totals()


World = Simulated | Stepped


@contextmanager
def open_world(task: Task, agent: Agent, workers: int | None = None) -> Iterator[World]:
    if workers is not None:
        check_whole("workers", workers, 1, 256)
    if task.hosted is None:
        yield Simulated(task, agent)
        return
    from estimand.acting.crew import Crew

    with closing(Crew(task.hosted, agent, workers or cores())) as crew:
        yield Stepped(task, agent, crew)


def _seeds(key: Array, count: int, sharing: int = 1) -> list[tuple[int, int]]:
    rng = np.random.default_rng(np.asarray(jax.random.key_data(key)))
    pairs = rng.integers(2**31, size=(count // sharing, 2)).repeat(sharing, axis=0)
    return list(map(tuple, pairs.tolist()))
