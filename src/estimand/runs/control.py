"""What the user means by a label, an attribute or one image, when steering a model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from estimand.data import ImageSource
from estimand.data.labels import listed, place_of
from estimand.errors import InputError


def find_label(label: Any, classes: Sequence[Any]) -> int:
    if (place := place_of(label, classes)) >= 0:
        return place
    raise InputError(f"The label must be one of {listed(classes)}; got {label!r}.")


def attribute_direction(
    parts: Sequence[tuple[np.ndarray, np.ndarray | None]], label: Any, away_from: Any
) -> np.ndarray:
    """From (codes, labels) pairs: the difference between two mean codes."""
    codes = np.concatenate([codes for codes, _ in parts])
    labels = np.concatenate(
        [np.full(len(codes), "") if own is None else own.astype(str) for codes, own in parts]
    )
    classes = np.unique(labels[labels != ""]).tolist()
    if len(classes) < 2:
        raise InputError(
            f"A direction needs images of two or more labels, and there are {len(classes)}. Give "
            "labelled examples: a folder for each label, or a file of labels."
        )
    inside = labels == classes[find_label(label, classes)]
    outside = ~inside & (labels != "")
    if away_from is not None:
        outside = labels == classes[find_label(away_from, classes)]
    if (inside == outside).all():
        raise InputError(f"A direction needs two different labels; got {label!r} for both.")
    return codes[inside].mean(axis=0) - codes[outside].mean(axis=0)


def single(source: ImageSource, shape: tuple[int, ...]) -> ImageSource:
    """A source as it is, but for one bare image, which becomes a set of one."""
    if isinstance(source, Image.Image):
        return [source]
    size: tuple[int, ...] = getattr(source, "shape", ())
    alone = (
        len(size) == 2 or size == shape or (len(size) == 3 and size[2] in (3, 4) and size[1] > 16)
    )
    return np.asarray(source)[None] if alone else source
