from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import estimand as es
from estimand.cli.options import Json, Overwrite, Report
from estimand.cli.output import check_report, say, show

Span = tuple[float, float] | None


def score(
    *,
    real: str,
    generated: str,
    train: str | None = None,
    features: str | None = None,
    weights: Path | None = None,
    sha256: Annotated[str | None, Parameter(name="--sha256")] = None,
    resize: str | None = None,
    labels: Path | None = None,
    size: int | None = None,
    value_range: Annotated[Span, Parameter(name="--range", allow_leading_hyphen=True)] = None,
    real_range: Annotated[Span, Parameter(allow_leading_hyphen=True)] = None,
    quick: bool = False,
    seed: int = 0,
    no_cache: bool = False,
    report: Report = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Compare generated images, from any model, with real ones.

    Args:
        real: Images that the model never saw, or a .npy file with a row of features for each.
        generated: The model's samples, in the same form.
        train: What the model learnt from, to look for copies in.
        features: dinov2-small (default), dinov2-base, dinov2-large, inception (for FID), or
            local (quick, and needs no download).
        weights: DINOv2's folder or Inception's file, in place of a download.
        sha256: The hash of Inception weights that are not the published ones.
        resize: For inception: torch-fidelity (default) or clean-fid.
        labels: The real set's, for coverage by class: a CSV, .npy or IDX file.
        size: Scale and crop both sets to this side first, as train does.
        value_range: LOW HIGH: the generated set's black and white, where they are in doubt.
        real_range: LOW HIGH: the same for the real and training sets.
        quick: Leave out the floors, and the Frechet distance's error and extrapolation.
        seed: Where the random numbers start (default 0).
        no_cache: Neither read nor keep features on disk.
    """
    from estimand.scores.verdict import verdict

    check_report(report, overwrite)
    results = es.score(
        real,
        generated,
        train=train,
        features=features,
        weights=weights,
        sha256=sha256,
        resize=resize,
        labels=labels,
        size=size,
        value_range=value_range,
        real_range=real_range,
        quick=quick,
        seed=seed,
        cache=not no_cache,
        report=report,
    )
    show(results, json)
    recipe = results.recipe
    how = ", ".join(filter(None, [recipe["network"], recipe.get("resize")]))
    say(f"\n{recipe['generated_count']:,} generated against {recipe['real_count']:,} real ({how}).")
    say(" ".join(verdict(results)))
    if report is not None:
        say(f"Report: {report}")
