"""The report page of a study."""

import numpy as np

from estimand.estimate import Estimate
from estimand.report.charts import band_chart, points_chart, strip_chart
from estimand.report.page import Page, Section, Table, recipe_section
from estimand.report.pictures import image_grid
from estimand.studies import folder as files
from estimand.studies.findings import Study
from estimand.studies.plan import DIVERGED, RERUN, SEARCH, finished

SHOWN = 16


def study_page(study: Study) -> Page:
    results, plan, models = study.results, study.plan, list(study.plan.spaces)
    curves = {model: study.best_by_budget(model) for model in models}
    spreads = {
        title: {model: study.distances(model, stage) for model in models}
        for title, stage in (("Over settings (validation)", SEARCH), ("Over seeds (test)", RERUN))
    }
    points = {
        model: [
            (trial.scores["validation_recall"], trial.scores["validation_precision"])
            for trial in finished(study.known, model, SEARCH) + finished(study.known, model, RERUN)
            if trial.scores
        ]
        for model in models
    }
    ranges = results.recipe["ranges"]
    budget = f"{plan.minutes:g} minutes" if plan.minutes else f"{plan.epochs:g} epochs"
    sections = [
        Section(
            "The models",
            "Each one's best settings, by the validation images, were trained again from new seeds "
            "and scored once on the test images. Errors are over those seeds. A diverged run "
            "counts as a blank image.",
            table=_ranking(study),
        ),
        Section(
            "Best score against budget",
            "The best distance to expect from so many trials, with an 80% bootstrap band."
            if plan.sampler == "random"
            else "The best distance so far. A guided search has no bootstrap band.",
            [band_chart("Trials", {"Validation Frechet distance": curves}, log=True)],
        ),
        Section("Spread", "The Frechet distance of every trial.", [strip_chart(spreads)]),
        Section(
            "Precision against recall",
            "Every trial, on the validation images. Up is more lifelike, and right is more varied.",
            [points_chart("Recall", "Precision", points)],
        ),
        _samples("Real images", "From the training set.", study.real),
    ]
    for model, kept in study.kept.items():
        text = f"Unpicked samples of its best rerun, which is in {files.BEST}/{model}."
        sections.append(_samples(model, text, files.read_rerun(study.path, kept).samples))
    rows = [[model, "; ".join(f"{k} {v}" for k, v in ranges[model].items())] for model in models]
    sections += [
        Section("Ranges", "All else is as train chooses.", table=Table(["Model", "Drawn"], rows)),
        recipe_section(results.recipe | {"ranges": None}, f"{files.TABLE} has every trial."),
    ]
    return Page(
        f"Models compared on {results.recipe['images']}",
        f"{plan.trials} trials and {plan.seeds} reruns of each, with up to {budget} apiece",
        study.verdict,
        results.warnings,
        sections,
    )


def _ranking(study: Study) -> Table:
    results, rows = study.results, []
    for model in study.ranked:
        reruns = finished(study.known, model, RERUN)
        own = finished(study.known, model, SEARCH) + reruns
        chosen = reruns[0].settings if reruns else {}
        steps = [trial.steps for trial in reruns if trial.steps]
        rows.append(
            [
                model,
                *(results[f"{x}[{model}]"].digits for x in ("frechet", "precision", "recall")),
                f"{sum(trial.status == DIVERGED for trial in own)} of {len(own)}",
                Estimate(round(np.mean(steps))).digits if steps else "",
                ", ".join(f"{k} {v:{'.3g' * isinstance(v, float)}}" for k, v in chosen.items()),
            ]
        )
    return Table(["Model", "Frechet", "Precision", "Recall", "Diverged", "Steps", "Settings"], rows)


def _samples(title: str, text: str, pixels: np.ndarray | None) -> Section:
    assert pixels is not None
    columns = min(SHOWN, len(pixels))
    grid = pixels[: len(pixels) // columns * columns].reshape(-1, columns, *pixels.shape[1:])
    return Section(title, text, [image_grid(grid, title)])
