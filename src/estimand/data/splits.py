"""Parting images into training, validation and test sets, with no image in two of them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from estimand.errors import InputError

HELD_OUT = ("test", "validation")


@dataclass(frozen=True)
class Split:
    """Positions in a set of images."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray
    notes: tuple[str, ...]


def split_images(hashes: np.ndarray, given: np.ndarray, kept: Sequence[int] = ()) -> Split:
    """Keep the parts that are `given`, and take any that is missing out of the training images.

    Images are held out in the order of their hashes. So copies stay together, and the split
    depends neither on the seed nor on the order of the files. The images at the positions `kept`
    are never held out.
    """
    parts = {name: np.flatnonzero(given == name) for name in ("train", *HELD_OUT)}
    missing = [name for name in HELD_OUT if not len(parts[name])]
    distinct = np.unique(hashes[parts["train"]])
    if len(distinct) <= len(missing):
        raise InputError(
            f"Training needs at least {len(missing) + 1} different images, to learn from some and "
            f"be judged on others, but there are {len(distinct)}. Add images: hundreds at least."
        )
    tenth = max(1, round(len(distinct) / 10))
    counts = {"test": min(tenth, 10_000), "validation": min(tenth, max(300, tenth // 3), 1000)}
    spare = np.setdiff1d(distinct, hashes[list(kept)])
    for name in missing:
        held, spare = np.split(spare, [counts[name]])
        if not len(held):
            raise InputError(
                f"Each of the {len(kept):,} classes needs an image to train on, which leaves no "
                f"{name} images. Check that the labels are classes, or add images."
            )
        taken = np.isin(hashes[parts["train"]], held)
        parts[name], parts["train"] = parts["train"][taken], parts["train"][~taken]

    notes, seen = [], hashes[parts["train"]]
    for name in ("validation", "test"):
        copied = np.isin(hashes[parts[name]], seen)
        if copied.all():
            raise InputError(
                f"All {len(copied):,} {name} images are copies of training images, so they cannot "
                f"judge the model. Give other {name} images, or none: some will then be held out."
            )
        if copied.any():
            notes.append(
                f"{copied.sum():,} {name} images are exact copies of images used in training, "
                "and were left out."
            )
        parts[name] = parts[name][~copied]
        seen = np.concatenate([seen, hashes[parts[name]]])
    return Split(parts["train"], parts["validation"], parts["test"], tuple(notes))
