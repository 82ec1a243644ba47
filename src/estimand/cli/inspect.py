from dataclasses import asdict

import estimand as es
from estimand.cli.options import ImagesArgument, Json, Labels, Range, Size
from estimand.cli.output import say, show


def inspect(
    images: ImagesArgument,
    /,
    *,
    labels: Labels = None,
    size: Size = None,
    value_range: Range = None,
    json: Json = False,
) -> None:
    """Show how a set of images is read, without training on it."""
    found = es.load_images(images, labels=labels, size=size, value_range=value_range)
    count, height, width, channels = found.pixels.shape
    figures = {
        "count": es.Estimate(count, unit="images"),
        "height": es.Estimate(height, unit="pixels"),
        "width": es.Estimate(width, unit="pixels"),
        "channels": es.Estimate(channels),
        "classes": es.Estimate(len(found.classes)),
        "skipped": es.Estimate(len(found.skipped), unit="files"),
        "mean": es.Estimate(found.mean, unit="of 255"),
    }
    parts = ("train", "validation", "test")
    split = None if found.split is None else {p: int((found.split == p).sum()) for p in parts}
    recipe = {"binary": found.binary, "classes": found.classes, "split": split}
    show(es.Results(figures, recipe | asdict(found.preparation), found.warnings), json)
    if not json and found.classes:
        more = ", ..." if len(found.classes) > 20 else ""
        say(f"Classes: {', '.join(map(str, found.classes[:20]))}{more}")
    if not json and split:
        say("Split: " + ", ".join(f"{n:,} {part}" for part, n in split.items() if n))
    if not json and found.binary:
        say("The images are binary.")
