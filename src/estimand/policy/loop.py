"""The loop of policy search: updates, with points of the learning curve and checkpoints between."""

import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from estimand.acting.agent import Actor
from estimand.policy.updating import Recent, State, Updater
from estimand.storage import read_arrays, write_arrays
from estimand.storage.files import must_be_whole
from estimand.storage.trees import filled_by_name, named_arrays

POINTS, MOST_STEPS_A_CALL, CHECKPOINT_SECONDS = 50, 250_000, 1.0


@dataclass
class History:
    """
    Attributes:
        points: The "steps" so far; and since the point before, the "episodes" that ended, their
            mean "return" while exploring (or None), and the largest "kl" of a step.
        broken: The rejected updates that were not finite.
        batch: The steps in the last batch.
        scores: In a comparison, the return without exploring at even intervals, from the start on.
    """

    points: list[dict[str, Any]] = field(default_factory=list)
    steps: int = 0
    updates: int = 0
    rejected: int = 0
    broken: int = 0
    batch: int = 0
    seconds: float = 0.0
    scores: list[float] = field(default_factory=list)

    def note(self, state: State, seconds: float) -> None:
        tally, (episodes, total, kl) = state.tally, map(float, state.recent)
        if tally.steps > self.steps:
            mean = total / episodes if episodes else None
            point = {"steps": int(tally.steps), "episodes": int(episodes), "return": mean, "kl": kl}
            self.points.append(point)
        self.steps, self.batch, self.updates, self.rejected, self.broken = map(int, tally)
        self.seconds = seconds


class Trained(NamedTuple):
    actor: Actor
    history: History
    snapshots: list[Actor]


def run_loop(
    updater: Updater,
    seeds: Sequence[int],
    report: Callable[[History], None],
    *,
    checkpoint: Path | None = None,
    started: float | None = None,
    snapshots_at: Sequence[int] = (),
) -> list[Trained]:
    """Train a policy for each seed, in step. One alone goes on from `checkpoint` if that exists.

    Each snapshot is the last policy that had learnt from no more than that many steps.
    """
    started = time.monotonic() if started is None else started
    states, histories = [updater.start(seed) for seed in seeds], [History() for _ in seeds]
    if checkpoint and checkpoint.exists():
        arrays, record = read_arrays(checkpoint)
        with must_be_whole(checkpoint):
            states, histories = [filled_by_name(states[0], arrays)], [History(**record)]
        started -= histories[0].seconds
    snapshots: list[list[Actor]] = [[] for _ in seeds]
    calls = max(POINTS, updater.budget // MOST_STEPS_A_CALL)
    marks = {*np.linspace(0, updater.budget, calls + 1).round().astype(int).tolist(), *snapshots_at}
    saved_at = -CHECKPOINT_SECONDS
    for mark in sorted(marks):
        states = updater.advance(states, mark)
        seconds = time.monotonic() - started
        for state, history, own in zip(states, histories, snapshots, strict=True):
            history.note(state, seconds / len(seeds))
            if mark in snapshots_at:
                own.append(state.actor if state.tally.steps <= mark else state.previous)
        states = [state._replace(recent=Recent()) for state in states]
        if checkpoint and mark and seconds - saved_at >= CHECKPOINT_SECONDS:
            write_arrays(checkpoint, named_arrays(states[0]), asdict(histories[0]))
            saved_at = seconds
        report(histories[0])
    return list(map(Trained, [state.actor for state in states], histories, snapshots))
