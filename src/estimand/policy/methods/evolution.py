"""CMA-ES (Hansen, 2016), by the `cma` package."""

import math
import warnings
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from estimand.acting.agent import Actor, Agent
from estimand.errors import check_whole, needs_extra
from estimand.policy.methods.base import Experience, Learn, Update
from estimand.policy.methods.search import Search, returns_of
from estimand.policy.task import Task
from estimand.policy.worlds import World

MAX_FULL_COVARIANCE = 300  # With more weights than this it is diagonal.


class Lineage(NamedTuple):
    """Enough to replay a strategy, which could otherwise be stored only as a pickle."""

    seed: Any
    origin: Any
    ranks: Any  # A row for each generation.
    shifts: Any  # From the mean to each candidate of the next generation.


@dataclass(frozen=True)
class CmaEs(Search):
    spread: float = 0.5
    population: int | None = None
    traceable: ClassVar[bool] = False

    def settled(self, task: Task, agent: Agent, steps: int) -> Self:
        with needs_extra("policy", "cma-es"), warnings.catch_warnings(action="ignore"):
            import cma  # noqa: F401

        usual = 4 + int(3 * math.log(agent.start(np.random.default_rng(0)).size))
        population = self.population or max(usual, 8)
        check_whole("population", population, 4, 100_000)
        return replace(self, population=population)

    def start(self, agent: Agent, actor: Actor, rng: np.random.Generator) -> Lineage:
        assert self.population is not None
        origin, seed = (
            np.asarray(ravel_pytree(actor.weights)[0]),
            rng.integers(2**31, dtype=np.int32),
        )
        lineage = Lineage(np.asarray(seed), origin, np.zeros((0, self.population), np.int32), None)
        return lineage._replace(shifts=_Strategy(self, lineage).shifts())

    def gather(
        self, world: World, actor: Actor, memory: Any, lanes: Any, key: Array
    ) -> tuple[Any, Experience]:
        return lanes, self._tried(world, actor, memory.shifts, key, sharing=len(memory.shifts))

    def learner(self, world: World) -> Learn:
        kept: dict[tuple[int, int], _Strategy] = {}

        def learn(actor: Actor, lineage: Lineage, experience: Experience, _: Array) -> Update:
            seed, generation = int(lineage.seed), len(lineage.ranks)
            strategy = kept.pop((seed, generation), None) or _Strategy(self, lineage)
            ranks = np.argsort(np.argsort(-np.asarray(returns_of(experience)))).astype(np.int32)
            strategy.tell(ranks)
            kept[seed, generation + 1] = strategy
            lineage = lineage._replace(
                ranks=np.vstack([lineage.ranks, ranks]), shifts=strategy.shifts()
            )
            return Update(ravel_pytree(actor.weights)[1](strategy.mean()), lineage)

        return learn


class _Strategy:
    def __init__(self, method: CmaEs, lineage: Lineage) -> None:
        import cma

        rng, self.size = np.random.default_rng(int(lineage.seed)), len(lineage.origin)
        options: dict[str, Any] = {
            "popsize": method.population,
            "CMA_diagonal": self.size > MAX_FULL_COVARIANCE,
            "randn": lambda *shape: rng.standard_normal(shape),
            "seed": np.nan,  # Any other would reseed NumPy's global generator.
            "verbose": -9,
        }
        origin = np.resize(lineage.origin, max(2, self.size))  # It refuses a single dimension.
        self.inner = cma.CMAEvolutionStrategy(origin.astype(float), method.spread, options)
        self.asked = self.inner.ask()
        for ranks in lineage.ranks:
            self.tell(ranks)

    def tell(self, ranks: np.ndarray) -> None:
        self.inner.tell(self.asked, ranks.astype(float).tolist())
        self.asked = self.inner.ask()

    def mean(self) -> Any:
        return self.inner.mean[: self.size].astype(np.float32)

    def shifts(self) -> np.ndarray:
        return np.array(self.asked, np.float32)[:, : self.size] - self.mean()
