from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import estimand as es
from estimand.cli.folders import numbered_folder, resumable
from estimand.cli.options import (
    Distributed,
    Factors,
    ImagesArgument,
    Json,
    Labels,
    NllImages,
    NllSamples,
    Range,
    Size,
    join_hosts,
)
from estimand.cli.output import say, show
from estimand.runs.settings import Settings


def train(
    images: ImagesArgument,
    /,
    *,
    out: Path | None = None,
    test: str | None = None,
    labels: Labels = None,
    factors: Factors = None,
    size: Size = None,
    value_range: Range = None,
    resume: bool = False,
    distributed: Distributed = False,
    settings: Annotated[
        Settings | None, Parameter(name="*", negative=None, negative_none=())
    ] = None,
    nll_samples: NllSamples = 1000,
    nll_images: NllImages = None,
    json: Json = False,
) -> None:
    """Learn a model of the images, and write a report on how good it is.

    Args:
        out: A new folder for the run. By default runs/NAME-1, then runs/NAME-2, and so on.
        test: Images to evaluate on. By default the set's own test images, or a tenth of it.
        resume: Go on with an interrupted run: the one in --out, or else the latest of this name.
    """
    join_hosts(distributed)
    out = out or numbered_folder(images, latest=resume)
    with resumable(out):
        run = es.train(
            images,
            out=out,
            test=test,
            labels=labels,
            factors=factors,
            size=size,
            value_range=value_range,
            resume=resume,
            **(settings or Settings()).given(),
            nll_samples=nll_samples,
            nll_images=nll_images,
        )
    assert run.results is not None
    show(run.results, json)
    say(f"\n{' '.join(run.verdict)}\nReport: {out / 'report.html'}")
