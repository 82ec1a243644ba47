import os
from pathlib import Path

import estimand as es
from estimand.cli.folders import folder_name, resumable
from estimand.cli.options import ImagesArgument, Json, Labels, Range, Size
from estimand.cli.output import say, show


def study(
    images: ImagesArgument,
    /,
    *,
    models: str = "vae,gan",
    trials: int = 6,
    minutes: float | None = None,
    epochs: float | None = None,
    out: Path | None = None,
    seeds: int = 3,
    seed: int = 0,
    ranges: str = "narrow",
    sampler: str = "random",
    features: str = "local",
    test: str | None = None,
    labels: Labels = None,
    size: Size = None,
    value_range: Range = None,
    workers: int | None = None,
    scheduler: str | None = None,
    json: Json = False,
) -> None:
    """Find which model suits the images best, with the same budget for each.

    Args:
        models: Names as for train, with commas between (default vae,gan).
        trials: How many settings each model tries (default 6).
        minutes: The training time of each trial (default 1).
        epochs: Passes over the images in each trial, in place of minutes.
        out: Its folder (default runs/NAME-study). The same command goes on from where it stopped.
        seeds: How often each model's best settings are trained again and tested (default 3).
        seed: Where the random numbers start (default 0).
        ranges: What settings are drawn from: narrow (the default), wide, or a TOML file.
        sampler: random (the default), or tpe for Optuna's guided search.
        features: The network that scores every trial, as for score (default local).
        test: Images to test on. By default the set's own test images, or a tenth of it.
        workers: How many trials run at once. By default one for each core or GPU.
        scheduler: The address of a Dask scheduler, whose workers then run the trials.
    """
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # The workers need the GPU.
    out = out or Path("runs", f"{folder_name(images)}-study")
    with resumable(out, flag=""):
        found = es.study(
            images,
            models,
            out=out,
            trials=trials,
            minutes=minutes,
            epochs=epochs,
            seeds=seeds,
            seed=seed,
            ranges=ranges,
            sampler=sampler,
            features=features,
            test=test,
            labels=labels,
            size=size,
            value_range=value_range,
            workers=workers,
            scheduler=scheduler,
        )
    show(found.results, json)
    say(f"\n{' '.join(found.verdict)}\nReport: {out / 'report.html'}")
