from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import estimand as es
from estimand.cli.options import ImagesArgument, ImagesOut, Json, Overwrite, RunArgument
from estimand.cli.output import say, show


def edit(
    run: RunArgument,
    images: ImagesArgument,
    /,
    *,
    label: str,
    out: ImagesOut,
    away_from: str | None = None,
    strength: Annotated[float, Parameter(allow_leading_hyphen=True)] = 1.0,
    examples: str | None = None,
    labels: Path | None = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Change images to be more like those with a label.

    Args:
        label: The label to move towards.
        away_from: The label to move away from. By default, all the others.
        strength: How far (default 1: the distance between the labels' mean codes).
        examples: Labelled images that show the attribute. By default those that the run kept.
        labels: The labels of the examples, unless they lie in a folder for each label.
    """
    from estimand.data.writing import check_output, write_images
    from estimand.runs.run import load

    check_output(out, overwrite, (".npy", ""))
    loaded = load(run)
    found = loaded.prepare(images)
    direction = loaded.direction(label, away_from=away_from, examples=examples, labels=labels)
    write_images(out, loaded.edit(found, direction, strength))
    recipe = {"label": label, "away_from": away_from, "strength": strength}
    show(
        es.Results({"count": es.Estimate(len(found), unit="images")}, recipe, found.warnings), json
    )
    say(f"Images: {out}")
