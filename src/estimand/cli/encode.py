from dataclasses import asdict
from pathlib import Path

import estimand as es
from estimand.cli.options import ImagesArgument, Json, Labels, Overwrite, Range, RunArgument
from estimand.cli.output import say, show


def encode(
    run: RunArgument,
    images: ImagesArgument,
    /,
    *,
    out: Path,
    labels: Labels = None,
    value_range: Range = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Write the code of each image.

    Args:
        out: A .npy file, or a .csv file that also has each image's name and label.
    """
    from estimand.data.writing import check_output, write_codes
    from estimand.runs.run import load

    check_output(out, overwrite, (".npy", ".csv"))
    loaded = load(run)
    found = loaded.prepare(images, labels=labels, value_range=value_range)
    codes = loaded.encode(found)
    write_codes(out, codes, found, loaded.model.family.width)
    figures = {
        "count": es.Estimate(len(codes), unit="images"),
        "latents": es.Estimate(codes.shape[1] // loaded.model.family.width),
        "skipped": es.Estimate(len(found.skipped), unit="files"),
    }
    show(es.Results(figures, asdict(found.preparation), found.warnings), json)
    say(f"Codes: {out}")
