"""What the sample metrics mean, in plain sentences."""

import math
from collections.abc import Mapping

import numpy as np

from estimand.data.images import content_hashes
from estimand.estimate import Estimate, parts_of
from estimand.metrics.bias import LEAST_ROWS
from estimand.metrics.pairs import NEIGHBOURS
from estimand.metrics.vectors import side_by_side

CLEAR = 3  # Standard errors.
REPEATED = 0.05
FEW = 100
MAX_NAMED = 8


def verdict(figures: Mapping[str, Estimate]) -> list[str]:
    """A few sentences on how good the samples are."""
    precision, coverage = (_share(figures, name) for name in ("precision", "coverage"))
    kernel = figures["kernel"]
    apart = kernel.value > CLEAR * (kernel.stderr or 0)
    sentences = [
        f"Of the samples, {precision} lie among the real images; of the real images, {coverage} "
        "have a sample close by.",
        "The kernel distance tells the two sets apart."
        if apart
        else "The kernel distance cannot tell the two sets apart with this many images.",
    ]
    if "copied" in figures and not copy_warnings(figures):
        sentences.append("There is no sign that training images were copied.")
    return sentences


def copy_warnings(figures: Mapping[str, Estimate]) -> list[str]:
    if (copied := figures.get("copied")) is None:
        return []
    floor = figures["copied_floor"].value
    if copied.value - floor <= max(floor, 2 * (copied.stderr or 0)):
        return []
    return [
        f"Copying: {copied.value:.1%} of the samples are near-duplicates of training images, "
        f"against {floor:.1%} of fresh ones. Copies score well on every other figure."
    ]


def class_warnings(figures: Mapping[str, Estimate]) -> list[str]:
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
        fewer = f", and balls reach only {least - 1} neighbours" * (least <= NEIGHBOURS)
        floors = " Floors take 16 or more." * (least < LEAST_ROWS)
        warnings.append(f"With only {least} images in a set, the errors are rough{fewer}.{floors}")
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
