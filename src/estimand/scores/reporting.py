"""What goes into the report of a score. A run's report has the same sections."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from estimand.estimate import Estimate, Results, parts_of
from estimand.report.page import Page, Section, Table, recipe_section
from estimand.report.pictures import image_grid
from estimand.scores.figures import MEANINGS
from estimand.scores.verdict import verdict


def write_report(
    path: Path, results: Results, pixels: Mapping[str, np.ndarray], pairs: np.ndarray | None
) -> None:
    """`pixels` holds the images of each set, if there are any."""
    recipe = results.recipe
    Page(
        title=f"{recipe['generated']} against {recipe['real']}",
        subtitle=(
            f"{recipe['generated_count']:,} generated · {recipe['real_count']:,} real · "
            f"{recipe['network']}"
        ),
        verdict=verdict(results),
        warnings=results.warnings,
        sections=[
            *score_sections(results, recipe, pairs),
            *(_some(title, images) for title, images in pixels.items()),
            recipe_section(recipe, "Scores can be compared only where these are the same."),
        ],
    ).write(path)


def score_sections(
    figures: Mapping[str, Estimate], recipe: Mapping[str, Any], pairs: np.ndarray | None
) -> list[Section]:
    sections = [_figures(figures, recipe)]
    if classes := parts_of(figures, "coverage"):
        worst_first = sorted(classes.items(), key=lambda item: item[1].value)
        sections.append(
            Section(
                "Coverage by class",
                "The share of each class's real images that have a sample close by, worst first. "
                "A class near zero, among others that are not, has been dropped.",
                table=Table(["Class", "Coverage"], [[k, share.digits] for k, share in worst_first]),
                folded=len(classes) > 20,
            )
        )
    if pairs is not None:
        sections.append(
            Section(
                "Closest to the training images",
                "The samples that come nearest to being copies, each above its nearest training "
                "image. Mirror images count.",
                [image_grid(pairs, "Samples above their nearest training images")],
            )
        )
    return sections


def _figures(figures: Mapping[str, Estimate], recipe: Mapping[str, Any]) -> Section:
    def floor(name: str) -> str:
        return figures[f"{name}_floor"].digits if f"{name}_floor" in figures else ""

    rows = [
        [name, str(figures[name]), floor(name), meaning]
        for name, meaning in MEANINGS.items()
        if name in figures
    ]
    network = recipe["network"]
    own = " It was learnt from these real images, so compare only scores against the same ones."
    return Section(
        "Sample metrics",
        f"{recipe['generated_count']:,} samples against {recipe['real_count']:,} real images, "
        "± one standard error over fresh draws of both. The third column is what a perfect "
        f"generator would score. Feature network: {network}.{own * (network == 'local')}",
        table=Table(["Figure", "Value", "Real against real", "Meaning"], rows),
    )


def _some(title: str, pixels: np.ndarray) -> Section:
    columns = min(len(pixels), int(np.clip(640 // (pixels.shape[2] + 2), 4, 16)))
    rows = min(3, len(pixels) // columns)
    chosen = np.random.default_rng(0).permutation(len(pixels))[: rows * columns]
    grid = pixels[chosen.reshape(rows, columns)]
    return Section(title, "Drawn at random.", [image_grid(grid, title)])
