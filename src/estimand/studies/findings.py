"""What a study found: figures, curves and sentences."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from estimand.errors import InputError, check_choice
from estimand.estimate import Estimate, Results
from estimand.ranking import RESAMPLES, leads_in_words, listed
from estimand.runs.run import Run, load
from estimand.storage import read_arrays
from estimand.storage.folders import PathLike
from estimand.studies import folder as files
from estimand.studies.plan import DIVERGED, DONE, FAILED, KEEP, RERUN, SEARCH, Plan, Trial, finished

UNEVEN_STEPS, FEW_TO_VALIDATE = 1.5, 100


@dataclass(eq=False)
class Study:
    """What `es.study` and `es.load` return.

    Attributes:
        reference: Facts of the images and the feature network, and `real`, a few of the images.
    """

    path: Path
    plan: Plan = field(repr=False)
    known: dict[str, Trial] = field(repr=False)
    reference: dict[str, Any] = field(repr=False)
    real: np.ndarray = field(repr=False)

    @classmethod
    def load(cls, folder: PathLike) -> "Study":
        plan = files.read_plan(folder := Path(folder).expanduser())
        known = files.read_trials(folder)
        if next(plan.due(known), None):
            raise InputError(
                f"The study in {folder} has not finished. Repeat its command to go on."
            )
        arrays, reference = read_arrays(folder / files.REFERENCE)
        return cls(folder, plan, known, reference, arrays["real"])

    @property
    def trials(self) -> Any:
        """trials.csv, as a pandas table."""
        import pandas as pd

        return pd.DataFrame(files.table_rows(self.plan, self.known.values()))

    @property
    def kept(self) -> dict[str, Trial]:
        """For each model that has a run in best/, the rerun that it was made from."""
        own = (trial for model in self.ranked for trial in finished(self.known, model, KEEP))
        return {trial.model: trial for trial in own if trial.status == DONE}

    def best(self, model: str | None = None) -> Run:
        """The rerun with the best validation score: of `model`, or of the model that leads."""
        check_choice("A model with a finished run", model := model or self.ranked[0], self.kept)
        return load(self.path / files.BEST / model)

    def distances(self, model: str, stage: str) -> np.ndarray:
        """On validation images for the search, and on test images for the reruns.

        One that diverged or failed counts as a blank image, or as the worst trial if that is worse.
        """
        name = "validation_frechet" if stage == SEARCH else "test_frechet"
        worst = max(self.reference["blank"], *(x.scores.get(name, 0) for x in self.known.values()))
        own = [trial.scores.get(name, worst) for trial in finished(self.known, model, stage)]
        return np.maximum(own or [worst] * self.plan.seeds, 1e-12)

    @property
    def ranked(self) -> list[str]:
        means = {model: self.distances(model, RERUN).mean() for model in self.plan.spaces}
        return sorted(means, key=lambda model: (not self._scored(model), means[model]))

    def _scored(self, model: str) -> bool:
        return any(trial.status == DONE for trial in finished(self.known, model, RERUN))

    @property
    def _failed(self) -> dict[str | None, list[str]]:
        """The names of the trials that failed, by cause."""
        names: dict[str | None, list[str]] = {}
        for trial in self.known.values():
            if trial.status == FAILED:
                names.setdefault(trial.cause, []).append(trial.name)
        return names

    def best_by_budget(self, model: str) -> tuple[np.ndarray, ...]:
        """For each number of trials: it, the best distance to expect, and an 80% bootstrap band."""
        found = self.distances(model, SEARCH)
        budgets = np.arange(1, len(found) + 1)
        if self.plan.sampler != "random":  # Its trials depend on each other: none can be redrawn.
            return budgets, *[np.minimum.accumulate(found)] * 3
        redrawn = np.random.default_rng(0).choice(found, (RESAMPLES, len(found)))
        bests = np.minimum.accumulate(redrawn, axis=1)
        return budgets, np.exp(np.log(bests).mean(axis=0)), *np.quantile(bests, [0.1, 0.9], axis=0)

    @property
    def results(self) -> Results:
        parts: dict[str, dict[str, Estimate]] = {x: {} for x in ("frechet", "precision", "recall")}
        shares = {}
        for model in self.ranked:
            reruns = finished(self.known, model, RERUN)
            parts["frechet"][model] = Estimate.of_mean(self.distances(model, RERUN))
            for name in ("precision", "recall"):
                values = [trial.scores.get(f"test_{name}", 0) for trial in reruns] or [0]
                parts[name][model] = Estimate.of_mean(np.array(values))
            shares[model] = [
                x.status == DIVERGED for x in finished(self.known, model, SEARCH) + reruns
            ]
        figures = {name: own[self.ranked[0]] for name, own in parts.items()}
        figures["frechet_floor"] = Estimate(self.reference["floor"])
        figures["diverged"] = Estimate(float(np.mean(np.concatenate(list(shares.values())))))
        parts["diverged"] = {model: Estimate(float(np.mean(own))) for model, own in shares.items()}
        figures |= {f"{name}[{k}]": v for name, own in parts.items() for k, v in own.items()}
        figures["train_seconds"] = Estimate(
            sum(x.train_seconds for x in self.known.values()), None, "s"
        )
        recipe = {name: value for name, value in vars(self.plan).items() if name != "spaces"}
        recipe |= {"best_model": self.ranked[0], **self.reference["recipe"]}
        recipe["ranges"] = {
            model: {name: str(x) for name, x in space.items()}
            for model, space in self.plan.spaces.items()
        }
        return Results(figures, recipe, self._warnings())

    @property
    def verdict(self) -> list[str]:
        if not (models := list(filter(self._scored, self.ranked))):
            if self._failed:
                return ["No model finished a rerun, and some trials failed. The warnings say why."]
            return ["No model finished a rerun without diverging. Try lower learning rates."]
        results = self.results
        sentences = [
            f"{models[0]} has the lowest Frechet distance on the test images: "
            f"{results['frechet'].digits}, where real images score "
            f"{results['frechet_floor'].digits}."
        ]
        logs = {x: np.log(self.distances(x, RERUN)) for x in models}
        if len(models) > 1:
            sentences.append(leads_in_words({name: (-own).tolist() for name, own in logs.items()}))
        if min(self.plan.trials, self.plan.seeds, len(models)) > 1:
            settings = [np.log(self.distances(x, SEARCH)).std(ddof=1) for x in models]
            seeds = [own.std(ddof=1) for own in logs.values()]
            between = np.std([own.mean() for own in logs.values()], ddof=1)
            sentences.append(
                f"Typically, other settings change a model's distance by a factor of "
                f"{np.exp(np.median(settings)):.2f}, another seed by "
                f"{np.exp(np.median(seeds)):.2f}, and another tuned model by {np.exp(between):.2f}."
            )
        return sentences

    def _warnings(self) -> list[str]:
        found, models = list(self.reference["notes"]), self.plan.spaces
        found += [
            f"{listed(names)} failed on every try: {cause}. A failed trial counts as a blank "
            "image. Try a new study with fewer --workers, or with smaller batches or networks."
            for cause, names in self._failed.items()
        ]
        if lacking := [model for model in models if model not in self.kept]:
            how = "diverged or failed" if self._failed else "diverged"
            found.append(f"For {listed(lacking)}, training {how} and left no run to keep.")
        reruns = {x: finished(self.known, x, RERUN) for x in models}
        steps = {x: [t.steps or 0 for t in own if t.scores] for x, own in reruns.items()}
        if uneven := [x for x, own in steps.items() if own and max(own) > UNEVEN_STEPS * min(own)]:
            found.append(
                f"Reruns of {listed(uneven)} differ widely in the steps that they had time for. "
                "The workers are unequal or busy, so --epochs would be the fairer budget."
            )
        if (count := self.reference["recipe"]["validation_images"]) < FEW_TO_VALIDATE:
            found.append(f"With only {count} validation images, the choice of settings is rough.")
        return found
