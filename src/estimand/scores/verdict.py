"""What the sample metrics mean, in plain sentences."""

import math
from collections.abc import Mapping

import numpy as np

from estimand.data.images import content_hashes
from estimand.estimate import Estimate, Results, parts_of
from estimand.metrics.bias import LEAST_ROWS
from estimand.metrics.pairs import NEIGHBOURS
from estimand.metrics.vectors import side_by_side

CLEAR = 3  # Standard errors.
# Which way each figure moves as samples get worse. Density may go either way.
SIGNS = {"frechet": 1, "kernel": 1, "precision": -1, "recall": -1, "density": 0, "coverage": -1}
REPEATED = 0.05
FEW = 100
MAX_NAMED = 8
COPYING = "Copying: "


def verdict(figures: Results) -> list[str]:
    """A few sentences on how good the samples are."""
    precision, recall = (_share(figures, name) for name in ("precision", "recall"))
    sentences = [
        f"Of the samples, {precision} lie among the real images; of the real images, {recall} lie "
        "among the samples."
    ]
    if apart := [name for name in SIGNS if _falls_short(figures, name)]:
        sentences.append(f"The samples differ clearly from real images in {', '.join(apart)}.")
    elif "frechet_floor" in figures:
        sentences.append("With this many images, no figure tells the samples from real ones.")
    if "copied" in figures and not any(w.startswith(COPYING) for w in figures.warnings):
        sentences.append(
            "They are near-duplicates of training images no more often than fresh ones."
        )
    return sentences


def _falls_short(figures: Mapping[str, Estimate], name: str) -> bool:
    figure = figures[name]
    floor = Estimate(0) if name == "kernel" else figures.get(f"{name}_floor")
    if floor is None:
        return False
    gap = figure.value - floor.value
    slack = 0.1 * floor.value * (name == "frechet")  # Its floor is itself an extrapolation.
    error = math.hypot(figure.stderr or 0, floor.stderr or 0)
    return (SIGNS[name] * gap or abs(gap)) > CLEAR * error + slack


def copy_warnings(figures: Mapping[str, Estimate], samples: int) -> list[str]:
    if (copied := figures.get("copied")) is None:
        return []
    from scipy.special import bdtrc  # Slow to import.

    floor, exact = figures["copied_floor"], figures["exact_copies"].value
    rate = floor.value + 2 * (floor.stderr or 0)
    if not exact and bdtrc(round(copied.value * samples) - 1, samples, rate) > 0.005:
        return []
    return [
        f"{COPYING}{copied.value:.1%} of the samples are near-duplicates of training images, "
        f"against {floor.value:.1%} of fresh ones, and {exact:,.0f} match one exactly. Copies "
        "score well on every other figure."
    ]


def sample_warnings(figures: Mapping[str, Estimate]) -> list[str]:
    return _crowding(figures) + _dropped_classes(figures)


def _crowding(figures: Mapping[str, Estimate]) -> list[str]:
    density, recall = figures["density"], figures["recall"].value
    crowded = density.value > 1.2 + 2 * (density.stderr or 0) or recall < 0.1
    if not (crowded and recall < figures["precision"].value / 2):
        return []
    return [
        f"Too little variety: recall is {recall:.0%} and density {density.value:.2f}. The samples "
        "crowd into the middle of the real images, as blurred or collapsed ones do, which flatters "
        "precision and density."
    ]


def _dropped_classes(figures: Mapping[str, Estimate]) -> list[str]:
    """A class counts as dropped if it is clearly covered less than half as well as the whole."""
    overall = figures["coverage"].value
    dropped = {
        label: share.value
        for label, share in parts_of(figures, "coverage").items()
        if share.value < min(overall / 2, overall - CLEAR * (share.stderr or 0))
    }
    if not dropped:
        return []
    worst = sorted(dropped, key=dropped.__getitem__)[:MAX_NAMED]
    named = ", ".join(f"{label} ({dropped[label]:.0%})" for label in worst)
    more = f" and {len(dropped) - len(worst):,} more" * (len(dropped) > len(worst))
    return [f"Mode dropping: coverage is {overall:.0%} in all, but far lower for {named}{more}."]


def set_warnings(
    figures: Mapping[str, Estimate], real: np.ndarray, generated: np.ndarray
) -> list[str]:
    """What the sizes of the sets, and repeats within and between them, give cause to warn of."""
    warnings, least = [], min(len(real), len(generated))
    if (floor := figures.get("frechet_floor")) is None:
        if least < 20 * real.shape[1]:
            advice = "" if least < LEAST_ROWS else " Without --quick, the bias is measured."
            warnings.append(
                f"With {least:,} images and {real.shape[1]:,} features, the Frechet distance is "
                f"biased upward. Compare it only at the same numbers of images.{advice}"
            )
    elif floor.value > figures["frechet"].value / 4 > 0:
        warnings.append(
            f"Much of the Frechet distance is bias: real images would score {floor.digits} at "
            "these sizes. Compare it only at the same sizes, or use the kernel distance."
        )
    if least < FEW:
        fewer = ", and balls reach fewer neighbours than usual" * (least <= NEIGHBOURS)
        floors = " Floors take 16 or more." * (least < LEAST_ROWS)
        warnings.append(f"With only {least} images in a set, the errors are rough{fewer}.{floors}")
    if floor is not None and "recall_floor" not in figures:
        warnings.append(
            "Recall has no floor, as it falls with the number of samples, and those far outnumber "
            "the real images."
        )
    ours, theirs = side_by_side(content_hashes, (real, generated))
    for role, hashes in (("real", ours), ("generated", theirs)):
        if (share := 1 - len(np.unique(hashes)) / len(hashes)) > REPEATED:
            warnings.append(
                f"{share:.0%} of the {role} set repeats other members of it exactly. Repeats "
                "shrink the balls behind precision, recall, density and coverage, and the errors."
            )
    if (shared := np.isin(theirs, ours).mean()) > REPEATED:
        warnings.append(
            f"{shared:.0%} of the generated set is also in the real set, which flatters every "
            "score. The real set should hold images that the model never saw."
        )
    return warnings


def _share(figures: Mapping[str, Estimate], name: str) -> str:
    floor = figures.get(f"{name}_floor", Estimate(math.nan)).value
    return f"{figures[name].value:.0%}" + f" (perfect: {floor:.0%})" * (not math.isnan(floor))
