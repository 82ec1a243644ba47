from pathlib import Path

import estimand as es
from estimand.cli.options import Json, Overwrite, RunArgument
from estimand.cli.output import say, show


def decompress(
    run: RunArgument, file: Path, /, *, out: Path, overwrite: Overwrite = False, json: Json = False
) -> None:
    """Get back exactly the images that compress was given.

    Args:
        file: What compress wrote.
        out: A .npy file, or a new folder for image files under their old names.
    """
    from estimand.runs.run import load

    images = load(run).decompress(file, out, overwrite=overwrite, progress=True)
    show(es.Results({"count": es.Estimate(len(images), unit="images")}), json)
    say(f"Images: {out}")
