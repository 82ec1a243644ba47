"""What goes into the report on a representation. A run's report has the same sections."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from estimand.estimate import Estimate, Results, parts_of
from estimand.metrics.latent.probes import BUDGETS
from estimand.report.charts import Curve, error_chart, matrix_chart
from estimand.report.page import Page, Section, Table, recipe_section
from estimand.representation.verdict import MEANINGS, verdict

Figures = Mapping[str, Estimate]
Recipe = Mapping[str, Any]
SOURCES = {"codes": "", "raw pixels": "pixel_", "PCA of the same width": "pca_"}
BY_LABEL = (
    "probe_accuracy",
    "knn_accuracy",
    "cluster_accuracy",
    "nmi",
    "ari",
    "probe_r2",
    "knn_r2",
)
PICKS = {
    "instability": "stability",
    "capacity": "capacity",
    "gap": "gap",
    "silhouette": "silhouette",
}
SHOWN_CODES = 32
CHARTED = ("curves", "information", "importance")  # Entries of the recipe that only charts show.


def write_report(path: Path, results: Results) -> None:
    recipe = results.recipe
    Page(
        title=f"The codes in {recipe['codes']}",
        subtitle=f"{recipe['rows']:,} rows of {recipe['width']:,} codes",
        verdict=verdict(results, recipe),
        warnings=results.warnings,
        sections=[
            *latent_sections(results, recipe),
            recipe_section(uncharted(recipe), "All that it takes to repeat these scores."),
        ],
    ).write(path)


def uncharted(recipe: Recipe) -> dict[str, Any]:
    return {name: value for name, value in recipe.items() if name not in CHARTED}


def latent_sections(figures: Figures, recipe: Recipe) -> list[Section]:
    return [
        *([_downstream(figures, recipe)] if "label_column" in recipe else []),
        *([_by_label(figures, recipe["labels"])] if len(recipe["labels"]) > 1 else []),
        *([_cluster_count(figures, recipe["curves"])] if "curves" in recipe else []),
        *([_matrices(recipe)] if "factors" in recipe else []),
        _figures(figures, recipe),
    ]


def _downstream(figures: Figures, recipe: Recipe) -> Section:
    sources = {name: kind for name, kind in SOURCES.items() if f"{kind}probe_accuracy" in figures}
    budgets = {count: f"probe_accuracy_{count}" for count in BUDGETS}
    budgets = {count: name for count, name in budgets.items() if name in figures}
    budgets[recipe["probe_rows"]] = "probe_accuracy"
    lines = {
        source: {count: figures[kind + name] for count, name in budgets.items()}
        for source, kind in sources.items()
    }
    rows = [
        [source, *(figures[kind + name].digits for name in (*budgets.values(), "knn_accuracy"))]
        for source, kind in sources.items()
    ]
    return Section(
        "What the codes are good for",
        f"The accuracy of a linear classifier for {recipe['label_column']!r}, by how many labels "
        "it is given. It is judged on rows that it was not fitted on.",
        [error_chart("Labels", {"Accuracy": lines}, log=True)],
        Table(["From", *(f"{count:,} labels" for count in budgets), "Nearest neighbours"], rows),
    )


def _by_label(figures: Figures, labels: list[str]) -> Section:
    columns = {name: parts for name in BY_LABEL if (parts := parts_of(figures, name))}
    rows = [
        [label, *(parts[label].digits if label in parts else "" for parts in columns.values())]
        for label in labels
    ]
    text = "Classes have accuracies and clusterings. Quantities have a share of variance explained."
    return Section("By label", text, table=Table(["Label", *columns], rows))


def _cluster_count(figures: Figures, curves: Mapping[str, list[dict[str, Any]]]) -> Section:
    def curve(name: str) -> Curve:
        return {at["clusters"]: Estimate(at["value"], at["stderr"]) for at in curves[name]}

    panels = {
        f"{name.capitalize()}: picks {figures[f'clusters_by_{pick}'].digits}": {"": curve(name)}
        for name, pick in PICKS.items()
    }
    return Section(
        "How many clusters",
        "The dotted line is the number of groups that stand apart. Beside it are four measures of "
        "k-means on random halves of the codes. Instability is best low, and the others high. Only "
        "the gap can pick 1, so the others name a number even for noise.",
        [error_chart("Clusters", panels, mark=figures["clusters"].value)],
    )


def _matrices(recipe: Recipe) -> Section:
    information, importance = np.array(recipe["information"]), np.array(recipe["importance"])
    shown = np.sort(np.argsort(-information.max(axis=1), kind="stable")[:SHOWN_CODES])
    names = recipe.get("code_names") or [f"z{at}" for at in range(len(information))]
    panels = {
        "Share of the factor's entropy that the code explains": information[shown].T,
        "Importance in predicting the factor": importance[shown].T,
    }
    some = f" These are the {SHOWN_CODES} most informative codes." * (len(shown) < len(names))
    return Section(
        "Codes by factor",
        f"Disentangled codes have one dark cell in each row, and at most one in each column.{some}",
        [matrix_chart(recipe["factors"], [names[at] for at in shown], panels)],
    )


def _figures(figures: Figures, recipe: Recipe) -> Section:
    rows = [[name, str(figures[name]), text] for name, text in MEANINGS.items() if name in figures]
    return Section(
        "Latent metrics",
        f"From {recipe['rows_used']:,} of {recipe['rows']:,} rows, ± one standard error over fresh "
        "rows. Whatever is fitted sees two thirds of them, and is judged on the rest.",
        table=Table(["Figure", "Value", "Meaning"], rows),
    )
