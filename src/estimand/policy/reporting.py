"""The report pages of a policy and of a comparison."""

from typing import TYPE_CHECKING

import numpy as np

from estimand.estimate import Estimate, Results
from estimand.policy.evaluation import verdict
from estimand.policy.loop import History
from estimand.report.charts import band_chart
from estimand.report.page import Page, Section, Table, recipe_section

if TYPE_CHECKING:
    from estimand.policy.comparison import Comparison

MEANINGS = {
    "return": "The mean sum of an episode's rewards, with its standard error",
    "untrained_return": "The same, before any learning",
    "optimal_return": "The most that any policy can expect, by Riccati's recursion",
    "episode_length": "The mean, in those episodes",
    "steps": "Environment steps that it learnt from",
    "updates": "Batches that it learnt from",
    "rejected_updates": "Those that broke the KL bound, gained nothing or were not finite",
    "train_seconds": "Compilation included",
}
RECIPE = "Every setting, whether you gave it or it was chosen."


def policy_page(results: Results, history: History) -> Page:
    rows = [[name, str(figure), MEANINGS[name]] for name, figure in results.items()]
    table = Table(["Figure", "Value", "Meaning"], rows)
    sections = [Section("Figures", "On episodes that training never met.", table=table)]
    panels = {}
    for title, name in (("Return while exploring", "return"), ("Largest KL of a step", "kl")):
        points = np.array(
            [[at["steps"], at[name]] for at in history.points if at[name] is not None]
        )
        if len(points) and (name == "return" or points[:, 1].any()):
            panels[title] = {"": (points[:, 0], *[points[:, 1]] * 3)}
    if panels:
        text = "Training episodes have noise in their actions or weights, so they often earn less."
        sections.append(Section("Learning", text, [band_chart("Environment steps", panels)]))
    recipe = results.recipe
    return Page(
        f"A policy for {recipe['environment']}",
        f"{recipe['method']}, {recipe['policy']} policy, seed {recipe['seed']}",
        verdict(results),
        results.warnings,
        [*sections, recipe_section(recipe, RECIPE)],
    )


def comparison_page(comparison: "Comparison") -> Page:
    results, bands, rows = comparison.results, comparison.bands, []
    for name in sorted(bands, key=lambda name: -bands[name].middle[-1]):
        finals = comparison.curves[name][:, -1]
        numbers = *(part[-1] for part in bands[name][:3]), finals.min(), finals.max()
        middle, low, high, worst, best = (Estimate(float(x)).digits for x in numbers)
        form, seconds = (
            results.recipe["methods"][name]["policy"],
            results[f"train_seconds[{name}]"].digits,
        )
        rows.append([name, form, middle, f"{low} to {high}", f"{worst} to {best}", seconds])
    own = {f"{name}:": recipe for name, recipe in results.recipe["methods"].items()}
    lines = {name: (comparison.steps, *band[:3]) for name, band in bands.items()}
    headings = ["Method", "Policy", "Return", "95% interval", "Worst and best seed", "Seconds"]
    sections = [
        Section(
            "Learning curves",
            "Lines are interquartile means over seeds, and bands are 95% bootstrap intervals, "
            "which run narrow below ten seeds. No policy explores while measured.",
            [band_chart("Environment steps", {"Return": lines})],
        ),
        Section("At the end", "Seconds are for all seeds.", table=Table(headings, rows)),
        recipe_section(results.recipe | {"methods": None} | own, RECIPE),
    ]
    recipe = results.recipe
    subtitle = f"At most {recipe['steps']:,} steps for each of {recipe['seeds']} seeds"
    title = f"Methods compared on {recipe['environment']}"
    return Page(title, subtitle, comparison.verdict, results.warnings, sections)
