"""`train`: an environment in, a trained and evaluated policy out."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from estimand.acting.networks import Form
from estimand.errors import DivergedError
from estimand.policy import folder as files
from estimand.policy.evaluation import measure
from estimand.policy.loop import History, run_loop
from estimand.policy.methods import Method
from estimand.policy.recipe import Request, choose_recipe, resumed_method
from estimand.policy.task import open_task
from estimand.policy.trained import Policy
from estimand.policy.updating import Updater
from estimand.policy.worlds import open_world
from estimand.storage.folders import REPORT, WEIGHTS, PathLike, claimed, is_resumed
from estimand.training.progress import progress_bar


def train(
    environment: Any,
    method: str | Method | None = None,
    *,
    steps: int | None = None,
    seed: int | None = None,
    policy: str | Form | None = None,
    demonstration: ArrayLike | None = None,
    horizon: int | None = None,
    out: PathLike | None = None,
    resume: bool = False,
    workers: int | None = None,
    evaluate: bool = True,
    progress: bool = True,
    **settings: float,
) -> Policy:
    """Learn a policy, and measure it on new episodes.

    Args:
        environment: A Gymnasium id, factory or environment; a built-in name; or an `Environment`.
        method: "trpo" (the default), another name, or a value from `es.policy.methods`.
        steps: The most environment steps to learn from (default 100,000).
        policy: "linear", "neural", "primitive" or such a value. By default the method's choice.
        demonstration: Joint positions over time, for a primitive to start from.
        horizon: The step at which an episode is cut. By default the environment's own limit.
        out: A new folder for the policy, its checkpoints and its report.
        resume: Go on with the run in `out`. Settings that are left out keep their stored values.
            Episodes that were under way in Gymnasium start again.
        workers: Processes that step Gymnasium, by default one a core. They never change the result.
        settings: The method's own, such as `discount`, `max_kl` or `learning_rate`.

    Raises:
        InputError: The environment or settings are wrong, or `out` is taken.
        DivergedError: No update was finite, or the policy's return is not.
    """
    started, folder = time.monotonic(), None if out is None else Path(out).expanduser()
    asked = Request(method, policy, demonstration, steps, seed, settings)
    stored = files.read_recipe(folder) if is_resumed(folder, resume) and folder else None
    with ExitStack() as stack:
        task = stack.enter_context(
            open_task(environment, stored.horizon if stored and horizon is None else horizon)
        )
        if stored:
            recipe, method = stored, resumed_method(stored, task, asked)
        else:
            recipe, method = choose_recipe(task, asked)
        world = stack.enter_context(open_world(task, recipe.agent, workers))
        if folder:
            stack.enter_context(claimed(folder, resumed=bool(stored)))
        if folder and not stored:
            files.write_recipe(folder, recipe)
        if folder and (folder / WEIGHTS).exists():
            found = Policy.load(folder)
        else:
            with learning_progress("Training", recipe.steps, progress) as report:
                checkpoint = folder and folder / files.CHECKPOINT
                updater = Updater(world, method, recipe.steps)
                [(actor, history, _)] = run_loop(
                    updater, [recipe.seed], report, checkpoint=checkpoint, started=started
                )
            if history.broken == history.updates > 0:
                raise DivergedError(
                    f"None of {history.updates:,} updates was finite. Check that {task.name} gives "
                    "finite observations and rewards, or try a shorter --horizon."
                )
            found = Policy(recipe, actor, history, path=folder)
            if folder:
                files.write_weights(folder, actor, history)
                (folder / files.CHECKPOINT).unlink(missing_ok=True)
        if evaluate and not (folder and (folder / REPORT).exists() and found.results):
            found.results = measure(world, recipe, found.actor, found.history, None, 0)
            if folder:
                found.write_results(folder)
    return found


@contextmanager
def learning_progress(title: str, steps: int, show: bool) -> Iterator[Callable[[History], None]]:
    def report(history: History) -> None:
        returns = [point["return"] for point in history.points if point["return"] is not None]
        update(history.steps / steps, f"return {returns[-1]:,.1f}" if returns else "")

    with progress_bar(title, show) as update:
        yield report
