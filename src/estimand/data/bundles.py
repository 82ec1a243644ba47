"""Several arrays saved together: which are images, which their labels, and which split."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from estimand.data.arrays import read_arrays
from estimand.data.folders import split_named_in, words_of
from estimand.data.images import PASSED_OVER, Images
from estimand.data.labels import is_one_hot, tidy_labels
from estimand.data.preparation import Request
from estimand.data.shards import RULE
from estimand.data.stacks import Stack
from estimand.errors import InputError

IMAGE_WORDS = {"x", "image", "images", "img", "imgs", "data", "pixels"}
LABEL_WORDS = {"y", "label", "labels", "target", "targets", "class", "classes"}


def read_bundle(stacks: Sequence[Stack], request: Request) -> Images:
    """The images in an .npz file or a folder of array files, told apart by shape and name."""
    candidates = [
        stack
        for stack in stacks
        if len(stack.shape) >= 3 or (_split_of(stack) and _words(stack) & {"x"})
    ]
    if not candidates and len(stacks) > 1:
        found = ", ".join(f"{stack.name} {stack.shape}" for stack in stacks[:8])
        raise InputError(
            f"Wanted an array of shape (count, height, width), but found only {found}. "
            "Stack or reshape the images into one such array."
        )
    by_split: dict[str | None, list[Stack]] = {}
    for stack in candidates or stacks:
        by_split.setdefault(_split_of(stack), []).append(stack)
    training = "train" if "train" in by_split else None
    order = [split for split in (training, "validation", "test") if split in by_split]
    parts = [_only(by_split[split]) for split in order]
    images = read_arrays([batch for part in parts for batch in part.parts or [part]], request)
    for joined in (part for part in parts if part.parts):
        images = images.noting(f"Joined {len(joined.parts):,} arrays, {joined.name}.")
    unused = [s for s in stacks if s not in parts and (s in candidates or s.dtype.hasobject)]
    if unused:
        note = f"Read {_listed(parts)} as the images, {PASSED_OVER} {_listed(unused)}."
        images = images.noting(note)

    labels = [labels_beside(part, stacks) for part in parts]
    if any(found is not None for found in labels):
        known = [
            np.full(part.shape[0], "") if found is None else found
            for part, found in zip(parts, labels, strict=True)
        ]
        images = replace(images, labels=tidy_labels(np.concatenate(known)))
    if len(parts) > 1:
        counts = [part.shape[0] for part in parts]
        images = replace(images, split=np.repeat([split or "train" for split in order], counts))
    return images


def _words(stack: Stack) -> set[str]:
    return words_of(stack.name.rpartition("/")[2])


def _split_of(stack: Stack) -> str | None:
    return split_named_in(stack.name)


def _listed(stacks: Sequence[Stack]) -> str:
    return ", ".join(stack.name for stack in stacks[:8])


def _only(stacks: list[Stack]) -> Stack:
    named = stacks if len(stacks) == 1 else [s for s in stacks if _words(s) & IMAGE_WORDS]
    if len(named) != 1:
        rule = f" {RULE}" if any(re.search(r"\d", stack.name) for stack in stacks) else ""
        raise InputError(
            f"Wanted one array of images, but {_listed(stacks)} could each be it. "
            f"Name it 'images' (or 'x_train' and 'x_test'), or save it alone.{rule}"
        )
    return named[0]


def labels_beside(images: Stack, stacks: Sequence[Stack]) -> np.ndarray | None:
    """The array beside `images` that labels them, known by its name."""
    beside = [s for s in stacks if len(s.shape) in (1, 2) and _split_of(s) == _split_of(images)]
    fitting = [s for s in beside if s.shape[0] == images.shape[0] and not s.dtype.hasobject]
    named = [s for s in fitting if _words(s) & LABEL_WORDS and "names" not in _words(s)]
    unnamed = [s for s in fitting if "arr" in _words(s)]  # As numpy.savez(file, x, y) names it.
    surely = LABEL_WORDS - {"class", "classes"} if images.parts else {"y", "labels"}
    for stack in beside:
        if _words(stack) & surely and stack.shape[0] != images.shape[0] and not named:
            how = ", in batches numbered alike" if images.parts else ""
            raise InputError(
                f"{stack.name} holds {stack.shape[0]:,} labels, but {images.name} holds "
                f"{images.shape[0]:,} images. Save one label for each image{how}."
            )
    for stack in named or unnamed:
        values = stack.read()
        # A wider table that is not one-hot holds factors or attributes, not a class.
        if values.ndim == 1 or values.shape[1] == 1 or is_one_hot(values):
            return tidy_labels(values)
    return None
