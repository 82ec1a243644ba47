"""The training loop: many steps to a compiled call, with validation and checkpoints between."""

import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial

from estimand.errors import DivergedError
from estimand.storage import read_arrays, write_arrays
from estimand.storage.trees import named_arrays, with_named_arrays
from estimand.training.batches import Batches
from estimand.training.budget import Budget, Pace, plan_steps
from estimand.training.compiling import image_options, noise_key
from estimand.training.descent import Clock, Figures
from estimand.training.devices import at_hand, everywhere, from_leader, shared_out
from estimand.training.history import History

VALIDATIONS = 24  # Every second one brings a checkpoint.
CHECKPOINT_SECONDS = 120.0
CALL_STEPS, CALL_BYTES = 64, 1 << 24
MAX_SKIPPED_IN_A_ROW = 50
REMEDY = "Try a lower --learning-rate, or look for a log, root or division in your own networks."

Step = Callable[[Any, Any, Array, Clock], tuple[Any, Figures]]


@dataclass(frozen=True)
class Learner:
    """What the loop needs of a model.

    Attributes:
        state: A pytree of arrays.
        step: (state, batch, key, clock) to the next state and scalar figures. A step with a
            figure that is not finite counts as skipped, and must have left the weights alone.
        weights: The part of the state that is kept from the best validation.
        validate: Those weights to figures, of which the lowest "loss" is the best.
        keeps_best: Whether steps that stay non-finite end the run with the best weights so far,
            in place of an error.
    """

    state: Any
    step: Step
    weights: Callable[[Any], Any]
    validate: Callable[[Any], dict[str, float]]
    keeps_best: bool = False


def run_loop(
    learner: Learner,
    batches: Batches,
    budget: Budget,
    *,
    checkpoint: Path | None = None,
    started: float | None = None,
    report: Callable[[History], None] = lambda history: None,
    compiling_counts: bool = True,
) -> tuple[Any, History]:
    """Train until the budget is spent, and return the best weights.

    It goes on from `checkpoint` if that exists. `started` is the `time.monotonic()` from which
    the budget runs. On a budget of epochs the result depends neither on timing nor on resuming.

    With several processes, all go by the first one's clock, validations and files.
    """
    started = from_leader(lambda: time.monotonic() if started is None else started)
    state, best, history = _restore(learner, checkpoint)
    started -= history.seconds
    now = partial(from_leader, time.monotonic)
    total_steps = budget.steps(batches.steps_per_epoch)
    room = int(np.clip(CALL_BYTES // (batches.size * batches.pixels[0].size), 1, CALL_STEPS))
    run_steps, key = compile_steps(learner.step), noise_key(batches.seed)
    # An undisturbed run pays for compilation once, and so does a resumed one.
    pace, saved_at = Pace(budget), history.seconds
    excused = history.step > 0 or not compiling_counts

    def write() -> None:
        if checkpoint:
            write_arrays(checkpoint, named_arrays({"state": state, "best": best}), asdict(history))

    save = partial(from_leader, write)

    while history.progress < 1 and history.skipped_in_a_row < MAX_SKIPPED_IN_A_ROW:
        began, mark = now(), _marks(history.progress)
        affordable = pace.affordable_steps(history.seconds)
        plan = plan_steps(history.progress, history.step, total_steps, affordable, room)
        # Stop at the next validation, so that it falls on the same step in every run.
        count = min(pace.steps_a_call(), int(np.sum(_marks(plan[:-1]) == mark)))
        batch = everywhere(batches.take(history.step, count, room), axis=1)
        state, figures = run_steps(state, batch, key, history.step, plan.astype(np.float32), count)
        try:
            _record(history, jax.device_get(figures), count)
        except DivergedError:
            if not learner.keeps_best or history.best is None:
                raise
            save()  # So that a resumed run ends here too.
            break
        history.progress, stepped = float(plan[count]), now()
        pace.note_steps(count, stepped - began)
        if excused:
            started, excused = stepped - history.seconds, False
        history.seconds = stepped - started

        reached = _marks(history.progress)
        if reached > mark:
            epoch, weights = history.step / batches.steps_per_epoch, at_hand(learner.weights(state))
            if history.add_point(epoch, from_leader(partial(learner.validate, weights))):
                best = jax.tree.map(np.array, weights)
            if mark == 0 and not compiling_counts:  # The first validation compiles too.
                started += now() - stepped
                stepped = now()
        if reached // 2 > mark // 2 or history.seconds - saved_at > CHECKPOINT_SECONDS:
            save()
            saved_at, pace.pause = history.seconds, now() - stepped
        history.seconds = now() - started
        report(history)

    if history.best is None:
        raise DivergedError(
            f"Training gave no finite validation loss in {history.step:,} steps, of which "
            f"{history.skipped_steps:,} were not finite. {REMEDY}"
        )
    return best, history


def tunable(make: Callable[..., Step], **numbers: Any) -> Step:
    """`make(**numbers)`, as a step whose compiled program is the same whatever those numbers."""

    def step(numbers: dict[str, Any], *arguments: Any) -> tuple[Any, Figures]:
        return make(**numbers)(*arguments)

    typed = {k: (np.int32 if isinstance(v, int) else np.float32)(v) for k, v in numbers.items()}
    return Partial(step, typed)


def compile_steps(step: Step) -> Callable[..., Any]:
    """A function that takes the first `count` of a block of steps, and logs their figures."""
    # So that its shapes and the loop share one trace.
    once = jax.jit(lambda step, *arguments: step(*arguments))

    def run(
        step: Step, state: Any, batches: Any, key: Array, first: Array, plan: Array, count: Array
    ) -> Any:
        def attempt(state: Any, at: Array) -> tuple[Any, Figures]:
            clock = Clock(first + at, plan[at])
            batch = jax.tree.map(itemgetter(at), batches)
            return once(step, state, batch, jax.random.fold_in(key, clock.step), clock)

        def body(at: Array, carry: tuple[Any, Figures]) -> tuple[Any, Figures]:
            state, log = carry
            state, figures = attempt(state, at)
            return state, jax.tree.map(lambda column, value: column.at[at].set(value), log, figures)

        first, count = jnp.asarray(first, jnp.int32), jnp.asarray(count, jnp.int32)
        _, figures = jax.eval_shape(attempt, state, count)
        log = jax.tree.map(lambda figure: jnp.zeros(len(plan) - 1, figure.dtype), figures)
        return shared_out(jax.lax.fori_loop(jnp.int32(0), count, body, (state, log)), None)

    compiled = jax.jit(run, donate_argnums=1, compiler_options=image_options())
    return partial(compiled, step if isinstance(step, Partial) else Partial(step))


def _marks(progress: Any) -> Any:
    """How many validations are due by this much progress."""
    return np.floor(progress * VALIDATIONS)


def _record(history: History, log: dict[str, np.ndarray], count: int) -> None:
    for at in range(count):
        figures = {name: float(column[at]) for name, column in log.items()}
        broken = {name: value for name, value in figures.items() if not math.isfinite(value)}
        history.add_step(figures, finite=not broken)
        if history.skipped_in_a_row >= MAX_SKIPPED_IN_A_ROW:
            cause = ", ".join(f"{name} was {value}" for name, value in broken.items())
            raise DivergedError(
                f"Training stopped at step {history.step:,}, after {MAX_SKIPPED_IN_A_ROW} "
                f"non-finite steps in a row: {cause}. {REMEDY}"
            )


def _restore(learner: Learner, checkpoint: Path | None) -> tuple[Any, Any, History]:
    trees, history = {"state": learner.state, "best": learner.weights(learner.state)}, History()
    if saved := from_leader(lambda: checkpoint and checkpoint.exists() and read_arrays(checkpoint)):
        arrays, record = saved
        trees, history = with_named_arrays(trees, arrays), History(**record)
    # Copied, because each call overwrites the state's buffers, which may be the user's own.
    return everywhere(jax.tree.map(np.array, trees["state"])), trees["best"], history
