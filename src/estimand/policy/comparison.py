"""Methods compared: their curves, figures, sentences and folder."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from estimand.estimate import Estimate, Results
from estimand.policy.loop import History
from estimand.policy.trained import Policy
from estimand.ranking import Band, interquartile_band, leads_in_words, listed
from estimand.storage import folders, manifests
from estimand.storage.files import must_be_whole, write_csv

FORMAT, FORMAT_VERSION = "estimand policy comparison", 1
RETURNS = "returns.csv"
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
        return marks_of(first.recipe.steps, len(first.history.scores) - 1)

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
        record = manifests.read_manifest(path, FORMAT, FORMAT_VERSION)
        with must_be_whole(path):
            places = places_of(folder, list(record["methods"]), record["seeds"])
        return cls({name: list(map(Policy.load, own)) for name, own in places.items()}, folder)

    def write_results(self, folder: Path) -> None:
        from estimand.data.writing import not_a_formula
        from estimand.policy.reporting import comparison_page

        rows = (
            [not_a_formula(name), policy.recipe.seed, *point]
            for name, own in self.policies.items()
            for policy in own
            for point in zip(self.steps, policy.history.scores, strict=True)
        )
        write_csv(folder / RETURNS, ["method", "seed", "steps", "return"], rows)
        manifests.write_results(folder, self.results)
        comparison_page(self).write(folder / folders.REPORT)


def marks_of(steps: int, points: int) -> np.ndarray:
    return np.linspace(0, steps, min(points, steps) + 1).round().astype(int)


def places_of(folder: Path, labels: Sequence[str], seeds: Sequence[int]) -> dict[str, list[Path]]:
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
