"""`compare`: several methods over several seeds, at an equal number of environment steps."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from estimand.acting.networks import Form
from estimand.errors import InputError, check_seed, check_whole
from estimand.policy import folder as files
from estimand.policy.comparison import (
    FORMAT,
    FORMAT_VERSION,
    WORST,
    Comparison,
    marks_of,
    places_of,
)
from estimand.policy.evaluation import FEWEST, USUAL, play, play_enough
from estimand.policy.loop import run_loop
from estimand.policy.methods import Method, find_method
from estimand.policy.recipe import Recipe, Request, choose_recipe
from estimand.policy.task import Task, open_task
from estimand.policy.trained import Policy
from estimand.policy.training import learning_progress
from estimand.policy.updating import Updater
from estimand.policy.worlds import open_world
from estimand.storage import folders, manifests
from estimand.storage.records import to_record

BASELINE = "random-search"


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
            stack.enter_context(folders.claimed(folder, resumed))
            recipes = {label: to_record(recipe) for label, (recipe, _) in chosen.items()}
            plan = {"methods": recipes, "seeds": list(numbers), "points": points}
            manifests.keep_to_plan(folder / folders.MANIFEST, FORMAT, FORMAT_VERSION, plan)
        found, places = {}, places_of(folder, list(chosen), numbers) if folder else {}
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
    marks, policies = marks_of(recipe.steps, points).tolist(), []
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
