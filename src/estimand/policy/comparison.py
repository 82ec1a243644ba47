"""`compare`: several methods over several seeds, at an equal number of environment steps."""

import csv
import io
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from estimand.acting.networks import Form
from estimand.errors import InputError, check_seed, check_whole
from estimand.estimate import Estimate, Results
from estimand.policy import folder as files
from estimand.policy.evaluation import FEWEST, USUAL, play, play_enough
from estimand.policy.loop import History, run_loop
from estimand.policy.methods import Method, find_method
from estimand.policy.recipe import Recipe, Request, choose_recipe
from estimand.policy.task import Task, open_task
from estimand.policy.trained import Policy
from estimand.policy.training import learning_progress
from estimand.policy.updating import Updater
from estimand.policy.worlds import open_world
from estimand.ranking import Band, interquartile_band, leads_in_words, listed
from estimand.storage import folders, write_atomically
from estimand.storage.files import must_be_whole
from estimand.storage.records import to_record

FORMAT, FORMAT_VERSION = "estimand policy comparison", 1
BASELINE, RETURNS = "random-search", "returns.csv"
SHARED = ("environment", "horizon", "steps", "seed")
WORST = -float(np.finfo(np.float32).max)  # Stands for a return that is not finite.


@dataclass(eq=False)
class Comparison:
    """What `compare` returns. Returns are without exploring, and on the same new episodes.

    Attributes:
        policies: For each method, a policy for each seed.
    """

    policies: dict[str, list[Policy]] = field(repr=False)
    path: Path | None = None

    @property
    def curves(self) -> dict[str, np.ndarray]:
        """For each method, the return of each seed (a row) after each of `steps` (a column)."""
        return {
            name: np.array([policy.history.scores for policy in own])
            for name, own in self.policies.items()
        }

    @property
    def steps(self) -> np.ndarray:
        first = next(iter(self.policies.values()))[0]
        return _marks(first.recipe.steps, len(first.history.scores) - 1)

    @cached_property
    def bands(self) -> dict[str, Band]:
        """The interquartile mean of each method's `curves`, with its 95% bootstrap interval."""
        return {name: interquartile_band(curves) for name, curves in self.curves.items()}

    @property
    def results(self) -> Results:
        figures: dict[str, Estimate] = {}
        recipes, warnings = {}, []
        for name, band in self.bands.items():
            own, (middle, low, high, stderr) = self.policies[name], (float(x[-1]) for x in band)
            histories = [policy.history for policy in own]
            figures |= {
                f"return[{name}]": Estimate(middle, stderr if len(own) > 1 else None),
                f"return_low[{name}]": Estimate(low),
                f"return_high[{name}]": Estimate(high),
                f"steps[{name}]": Estimate(min(x.steps for x in histories)),
                f"train_seconds[{name}]": Estimate(sum(x.seconds for x in histories), unit="s"),
            }
            recipes[name] = {k: v for k, v in own[0].recipe.summary().items() if k not in SHARED}
            warnings += _warnings(name, histories, own[0].recipe.steps)
        first, recipe = next(iter(self.policies)), own[0].recipe.summary()
        seconds = sum(figures[f"train_seconds[{name}]"].value for name in self.policies)
        totals = {
            "return": figures[f"return[{first}]"],
            "steps": Estimate(recipe["steps"]),
            "train_seconds": Estimate(seconds, unit="s"),
        }
        shared = {name: recipe[name] for name in SHARED} | {"seeds": len(own)}
        return Results(totals | figures, shared | {"methods": recipes}, warnings)

    @property
    def verdict(self) -> list[str]:
        name, band = max(self.bands.items(), key=lambda item: item[1].middle[-1])
        middle, low, high, _ = (Estimate(float(x[-1])).digits for x in band)
        finals = {name: curves[:, -1].tolist() for name, curves in self.curves.items()}
        interval = f" (95% interval {low} to {high})" * (len(finals[name]) > 1)
        best = [x for x, own in self.bands.items() if own.middle[-1] == band.middle[-1]]
        lead = f"{name} has" if len(best) == 1 else f"{listed(best)} tie for"
        return [
            f"Within {self.steps[-1]:,} steps, {lead} the highest interquartile mean return: "
            f"{middle}{interval * (len(best) == 1)}.",
            leads_in_words(finals),
        ]

    @classmethod
    def load(cls, folder: folders.PathLike) -> "Comparison":
        path = (folder := Path(folder).expanduser()) / folders.MANIFEST
        record = folders.read_manifest(path, FORMAT, FORMAT_VERSION)
        with must_be_whole(path):
            places = _places(folder, list(record["methods"]), record["seeds"])
        return cls({name: list(map(Policy.load, own)) for name, own in places.items()}, folder)

    def write_results(self, folder: Path) -> None:
        from estimand.data.writing import not_a_formula
        from estimand.policy.reporting import comparison_page

        rows = csv.writer(text := io.StringIO())
        rows.writerow(["method", "seed", "steps", "return"])
        for name, own in self.policies.items():
            for policy in own:
                curve = zip(self.steps, policy.history.scores, strict=True)
                rows.writerows([not_a_formula(name), policy.recipe.seed, *at] for at in curve)
        with write_atomically(folder / RETURNS) as file:
            file.write(text.getvalue().encode())
        folders.write_results(folder, self.results)
        comparison_page(self).write(folder / folders.REPORT)


def compare(
    environment: Any,
    methods: Sequence[str | Method] | Mapping[str, str | Method] = ("trpo",),
    *,
    steps: int | None = None,
    seeds: int = 5,
    seed: int = 0,
    policy: str | Form | None = None,
    demonstration: ArrayLike | None = None,
    horizon: int | None = None,
    points: int = 10,
    out: folders.PathLike | None = None,
    resume: bool = False,
    workers: int | None = None,
    progress: bool = True,
    **settings: float,
) -> Comparison:
    """Train each of `methods`, and random search, from `seeds` seeds that start at `seed`.

    Args:
        methods: Names or values, or a dict of them under your own labels.
        points: How many times along the way each policy is measured.
        resume: Keep the methods that have finished in `out`, and run the rest.
        settings: Each goes to every method that has it. See `train` for the other arguments.
    """
    check_whole("seeds", seeds, 1, 1000)
    check_whole("points", points, 1, 1000)
    check_seed(seed)
    folder, numbers = None if out is None else Path(out).expanduser(), range(seed, seed + seeds)
    resumed, labelled = folders.is_resumed(folder, resume), _labelled(methods)
    known = {label: find_method(method)[1].settings() for label, method in labelled.items()}
    if unknown := set(settings).difference(*known.values()):
        raise InputError(
            f"None of {', '.join(known)} has the setting {min(unknown)}. Leave it out."
        )
    with ExitStack() as stack:
        task, chosen = stack.enter_context(open_task(environment, horizon)), {}
        for label, method in labelled.items():
            own = {name: value for name, value in settings.items() if name in known[label]}
            chosen[label] = choose_recipe(
                task, Request(method, policy, demonstration, steps, seed, own)
            )
        if folder:
            stack.enter_context(
                folders.sole_writer(folder) if resumed else folders.new_folder(folder)
            )
            recipes = {label: to_record(recipe) for label, (recipe, _) in chosen.items()}
            plan = {"methods": recipes, "seeds": list(numbers), "points": points}
            folders.keep_to_plan(folder / folders.MANIFEST, FORMAT, FORMAT_VERSION, plan)
        found, places = {}, _places(folder, list(chosen), numbers) if folder else {}
        for label, (recipe, method) in chosen.items():
            own_places = places.get(label, [])
            if own_places and all((place / folders.WEIGHTS).exists() for place in own_places):
                found[label] = list(map(Policy.load, own_places))
                continue
            found[label] = _trained(task, label, recipe, method, numbers, points, workers, progress)
            for place, each in zip(own_places, found[label], strict=False):
                files.write_recipe(place, each.recipe)
                files.write_weights(place, each.actor, each.history)
                each.path = place
        comparison = Comparison(found, folder)
        if folder:
            comparison.write_results(folder)
    return comparison


def _labelled(methods: Any) -> dict[str, str | Method]:
    if not isinstance(methods, Mapping):
        methods = methods.split(",") if isinstance(methods, str) else list(methods)
        labels = [find_method(method)[0] for method in methods]
        if len(set(labels)) < len(labels):
            raise InputError(
                f"Each method needs its own name; got {', '.join(labels)}. Pass a dict from your "
                "own labels to the methods."
            )
        methods = dict(zip(labels, methods, strict=True))
    labelled = {str(label): method for label, method in methods.items()}
    return labelled | {BASELINE: labelled.get(BASELINE, BASELINE)}


def _trained(
    task: Task,
    label: str,
    recipe: Recipe,
    method: Method,
    seeds: Sequence[int],
    points: int,
    workers: int | None,
    progress: bool,
) -> list[Policy]:
    marks, policies = _marks(recipe.steps, points).tolist(), []
    with open_world(task, recipe.agent, workers) as world:
        updater = Updater(world, method, recipe.steps)
        # Gymnasium's lanes hold one seed's episodes at a time.
        for group in [[seed] for seed in seeds] if task.hosted else [seeds]:
            title = f"{label}, seed {group[0]}" if task.hosted else label
            with learning_progress(title, recipe.steps, progress) as report:
                trained = run_loop(updater, group, report, snapshots_at=marks)
            for seed, (actor, history, snapshots) in zip(group, trained, strict=True):
                few = FEWEST // 2 if task.hosted else USUAL
                played = [play(world, earlier, few, 0) for earlier in snapshots[:-1]]
                played.append(play_enough(world, actor, recipe.steps, 0))
                means = np.array([each.returns.mean() for each in played])
                history.scores = np.where(np.isfinite(means), means, WORST).tolist()
                policies.append(Policy(replace(recipe, seed=seed), actor, history))
    return policies


def _marks(steps: int, points: int) -> np.ndarray:
    return np.linspace(0, steps, min(points, steps) + 1).round().astype(int)


def _places(folder: Path, labels: Sequence[str], seeds: Sequence[int]) -> dict[str, list[Path]]:
    return {
        label: [folder / f"{at}-{folders.plain_name(label)}" / f"seed-{seed:d}" for seed in seeds]
        for at, label in enumerate(labels, 1)
    }


def _warnings(name: str, histories: Sequence[History], steps: int) -> list[str]:
    counts = {
        "had too few steps for one update": sum(not each.updates for each in histories),
        "left over a tenth of its steps, too few for another batch": sum(
            0 < each.steps < 0.9 * steps for each in histories
        ),
        "rejected updates that were not finite": sum(each.broken > 0 for each in histories),
        "ended with a return that is not finite": sum(x.scores[-1] == WORST for x in histories),
    }
    seeds = len(histories)
    return [f"{name} {what}, for {n} of {seeds} seeds." for what, n in counts.items() if n]
