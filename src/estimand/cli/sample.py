from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import estimand as es
from estimand.cli.options import Json, Overwrite, RunArgument
from estimand.cli.output import say, show


def sample(
    run: RunArgument,
    /,
    *,
    out: Path,
    count: Annotated[int, Parameter(name=("--count", "-n"))] = 64,
    seed: int = 0,
    noise: bool = False,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Draw new images from a trained model.

    Args:
        out: A .npy file, or a folder for PNG files.
        count: How many (default 64).
        seed: Where the random numbers start (default 0).
        noise: Draw each pixel from the likelihood, in place of showing its mean.
    """
    from estimand.data.writing import check_output, write_images
    from estimand.runs.run import load

    check_output(out, overwrite, (".npy", ""))
    write_images(out, load(run).sample(count, seed=seed, noise=noise))
    show(
        es.Results({"count": es.Estimate(count, unit="images")}, {"seed": seed, "noise": noise}),
        json,
    )
    say(f"Samples: {out}")
