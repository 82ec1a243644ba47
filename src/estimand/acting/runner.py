"""Rollouts in one process."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from estimand.acting.agent import Actor, Agent
from estimand.acting.batch import Batch
from estimand.acting.lanes import Singles, Vector
from estimand.acting.mujoco_log import warnings_on_stderr

Seeds = Sequence[tuple[int, int]]  # For each lane, one for the environment and one for the noise.
NOISE_BLOCK = 128


class Runner:
    def __init__(self, agent: Agent, lanes: Singles | Vector, horizon: int) -> None:
        self.agent, self.lanes, self.horizon = agent, lanes, horizon

    def segments(self, actor: Actor, seeds: Seeds, length: int, fresh: bool) -> Batch:
        """`length` more steps of every lane, from where it stood unless `fresh`."""
        if fresh:
            self._reset(seeds)
        return self._unroll(actor, seeds, length, explore=True, restart=True, learning=True)

    def episodes(self, actor: Actor, seeds: Seeds, explore: bool, own_weights: bool) -> Batch:
        """A whole episode for each of `seeds`, perhaps with weights of its own."""
        batches = []
        for first in range(0, len(seeds), self.lanes.most):
            turn = slice(first, first + self.lanes.most)
            self._reset(seeds[turn])
            players = of_lanes(actor, turn) if own_weights else actor
            batches.append(
                self._unroll(
                    players, seeds[turn], self.horizon, explore, False, explore or own_weights
                )
            )
        return joined(batches)

    def close(self) -> None:
        self.lanes.close()

    @warnings_on_stderr()
    def _reset(self, seeds: Seeds) -> None:
        self.seen = self.lanes.reset([start for start, _ in seeds])
        self.totals = np.zeros(len(seeds))

    @warnings_on_stderr()
    def _unroll(
        self, actor: Actor, seeds: Seeds, length: int, explore: bool, restart: bool, learning: bool
    ) -> Batch:
        agent, wanted, steps = self.agent, np.ones(len(seeds), bool), []
        # An evaluation reads no observations, and they would be most of its memory.
        kept = slice(None if learning else 0)
        generators = [np.random.default_rng(noise) for _, noise in seeds]
        for time in range(length):
            if explore and time % NOISE_BLOCK == 0:
                noise = np.stack([self._noise(rng) for rng in generators], axis=1)
            draws = agent.draw(actor, self.seen, noise[time % NOISE_BLOCK] if explore else None)
            moved = self.lanes.step(agent.action(draws), wanted, restart)
            ended = moved.terminated | moved.truncated
            if not restart:
                ended = wanted if time == length - 1 else ended
                wanted = wanted & ~ended
            totals = self.totals + moved.rewards
            outcome = (
                moved.rewards,
                moved.reached[:, kept].copy(),
                moved.terminated,
                ended,
                moved.live,
            )
            steps.append((self.seen[:, kept].copy(), draws, *outcome, np.where(ended, totals, 0)))
            self.seen, self.totals = moved.following, np.where(ended, 0, totals)
            if not wanted.any():
                break
        batch = Batch(*(np.swapaxes(np.array(part), 0, 1) for part in zip(*steps, strict=True)))
        floats = {name: np.float32(getattr(batch, name)) for name in ("rewards", "live", "returns")}
        return batch._replace(**floats)

    def _noise(self, rng: np.random.Generator) -> np.ndarray:
        draw: Any = rng.gumbel if self.agent.discrete else rng.normal
        return draw(size=(NOISE_BLOCK, self.agent.actions.size)).astype(np.float32)


def of_lanes(population: Actor, lanes: slice) -> Actor:
    return population._replace(weights={name: x[lanes] for name, x in population.weights.items()})


def joined(batches: Sequence[Batch], length: int = 0) -> Batch:
    """The lanes of all, padded to one length of at least `length`."""
    length = max(length, *(batch.live.shape[1] for batch in batches))

    def padded(part: np.ndarray) -> np.ndarray:
        whole = np.zeros((len(part), length, *part.shape[2:]), part.dtype)
        whole[:, : part.shape[1]] = part
        return whole

    return Batch(
        *(np.concatenate(list(map(padded, parts))) for parts in zip(*batches, strict=True))
    )
