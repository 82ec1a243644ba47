from typing import Annotated

from cyclopts import Parameter

import estimand as es
from estimand.cli.options import ImagesOut, Json, Overwrite, RunArgument
from estimand.cli.output import say, show


def sample(
    run: RunArgument,
    /,
    *,
    out: ImagesOut,
    count: Annotated[int, Parameter(name=("--count", "-n"))] = 64,
    label: str | None = None,
    seed: int = 0,
    noise: bool = False,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Draw new images from a trained model.

    Args:
        count: How many (default 64).
        label: The class to draw, from a model that was trained with --conditional.
        seed: Where the random numbers start (default 0).
        noise: Draw each pixel from the likelihood, in place of showing its mean.
    """
    from estimand.data.writing import check_output, write_images
    from estimand.runs.run import load

    check_output(out, overwrite, (".npy", ""))
    write_images(out, load(run).sample(count, label=label, seed=seed, noise=noise))
    show(
        es.Results(
            {"count": es.Estimate(count, unit="images")},
            {"label": label, "seed": seed, "noise": noise},
        ),
        json,
    )
    say(f"Samples: {out}")
