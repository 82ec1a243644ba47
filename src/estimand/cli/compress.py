from pathlib import Path

from estimand.cli.options import ImagesArgument, Json, Overwrite, Range, RunArgument
from estimand.cli.output import say, show


def compress(
    run: RunArgument,
    images: ImagesArgument,
    /,
    *,
    out: Path,
    value_range: Range = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Pack images into one small file, without loss, by a trained VAE.

    Args:
        out: The file to write. Only this run can open it.
    """
    from estimand.runs.run import load

    options = {"overwrite": overwrite, "progress": True}
    show(load(run).compress(images, out, value_range=value_range, **options), json)
    say(f"Compressed: {out}\nKeep the run in {run}: nothing else can open this file.")
