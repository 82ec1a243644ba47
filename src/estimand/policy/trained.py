"""A trained policy, and all that can be done with it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from estimand.acting.agent import Actor
from estimand.errors import InputError, check_seed
from estimand.estimate import Results
from estimand.policy import folder as files
from estimand.policy.evaluation import measure, verdict
from estimand.policy.loop import History
from estimand.policy.recipe import Recipe
from estimand.policy.task import open_task
from estimand.policy.worlds import open_world
from estimand.storage.files import report_path
from estimand.storage.folders import REPORT, PathLike, new_folder
from estimand.storage.manifests import read_results, write_results


@dataclass(eq=False)
class Policy:
    """What `es.policy.train` and `es.load` return.

    Attributes:
        actor: The `weights`, and the `scaling` of observations.
        results: Its figures on new episodes, unless training was told not to evaluate.
        path: Its folder, if it has one.
    """

    recipe: Recipe = field(repr=False)
    actor: Actor = field(repr=False)
    history: History = field(repr=False)
    results: Results | None = field(default=None, repr=False)
    path: Path | None = None

    @property
    def verdict(self) -> list[str]:
        """How good it is, in the sentences that open its report."""
        return [] if self.results is None else verdict(self.results)

    def act(self, observation: Any) -> Any:
        """The likeliest action for an observation as the environment gives it, or for a batch."""
        agent = self.recipe.agent
        seen = agent.observations.flatten(observation)
        if np.isnan(seen).any():
            raise InputError(f"An observation must not hold NaN; got {observation!r:.200}.")
        action = agent.action(agent.draw(self.actor, seen))
        return int(action) if agent.discrete and seen.ndim == 1 else action

    def evaluate(
        self,
        environment: Any = None,
        *,
        episodes: int | None = None,
        horizon: int | None = None,
        seed: int = 0,
        workers: int | None = None,
        report: PathLike | None = None,
    ) -> Results:
        """Measure it on `environment`, or else on the named or built-in one that it learnt in.

        The horizon is by default the one that it learnt with.
        With `report`, a page is written there. The policy's folder is left as it is.
        """
        check_seed(seed)
        recipe, page = self.recipe, report_path(report)
        environment = recipe.reopened() if environment is None else environment
        with open_task(environment, recipe.horizon if horizon is None else horizon) as task:
            recipe.check_fits(task)
            with open_world(task, recipe.agent, workers) as world:
                results = measure(world, recipe, self.actor, self.history, episodes, seed)
        if page:
            self._write_report(page, results)
        return results

    def save(self, folder: PathLike) -> None:
        """Write it to a new folder, from which `es.load` reopens it."""
        with new_folder(folder := Path(folder).expanduser()):
            files.write_recipe(folder, self.recipe)
            files.write_weights(folder, self.actor, self.history)
            self.write_results(folder)
        self.path = folder

    @classmethod
    def load(cls, folder: PathLike) -> "Policy":
        recipe = files.read_recipe(folder := Path(folder).expanduser())
        return cls(recipe, *files.read_weights(folder, recipe.agent), read_results(folder), folder)

    def write_results(self, folder: Path) -> None:
        if self.results is not None:
            write_results(folder, self.results)
            self._write_report(folder / REPORT, self.results)

    def _write_report(self, path: Path, results: Results) -> None:
        from estimand.policy.reporting import policy_page  # Matplotlib is slow to import.

        policy_page(results, self.history).write(path)
