from typing import Annotated

from cyclopts import Parameter

import estimand as es
from estimand.cli.options import ImagesOut, Json, Overwrite, RunArgument
from estimand.cli.output import say, show


def interpolate(
    run: RunArgument,
    start: str,
    end: str,
    /,
    *,
    out: ImagesOut,
    steps: Annotated[int, Parameter(name=("--steps", "-n"))] = 10,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Morph one image into another.

    Args:
        start: The first image's file.
        end: The second image's file.
        steps: How many images, with both ends (default 10).
    """
    from estimand.data.writing import check_output, write_images
    from estimand.runs.run import load

    check_output(out, overwrite, (".npy", ""))
    write_images(out, load(run).interpolate(start, end, steps))
    show(es.Results({"count": es.Estimate(steps, unit="images")}), json)
    say(f"Images: {out}")
