"""The images of one run, parted into those to learn from and those to be judged on."""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from estimand.data import Images, ImageSource, load_images
from estimand.data.images import content_hashes
from estimand.data.load import source_name
from estimand.data.splits import split_images
from estimand.data.tables import TableSource, with_factors
from estimand.errors import InputError
from estimand.runs.recipe import Recipe


@dataclass(frozen=True)
class DataRecord:
    """What a run remembers of its images."""

    name: str
    fingerprint: str
    binary: bool
    train_images: int
    validation_images: int
    test_images: int
    notes: list[str]
    labels_fingerprint: str | None = None  # Format versions 1 and 2 have none.


@dataclass(frozen=True)
class Dataset:
    images: Images
    train_rows: np.ndarray  # Positions in `images`, which may be too large to copy.
    validation: Images
    test: Images
    seen: np.ndarray
    record: DataRecord

    def training_sample(self, values: int) -> Images:
        """A random choice of training images that holds about this many values."""
        count = max(16, values // self.images.pixels[0].size)
        return self.images[self.train_rows[:count]]

    @property
    def training_labels(self) -> np.ndarray | None:
        return None if self.images.labels is None else self.images.labels[self.train_rows]

    def class_numbers(self, recipe: Recipe) -> np.ndarray:
        """For each of `images`. -1 is unknown, as all are to a model without classes."""
        if not recipe.classes:
            return np.full(len(self.images), -1, np.int32)
        return recipe.class_numbers(self.images.labels)


def gather(
    source: ImageSource,
    test_source: ImageSource | None,
    factors: TableSource | None = None,
    **options: Any,
) -> Dataset:
    """Load and split the images. `options` are those of `load_images`."""
    if factors is not None and test_source is not None:
        raise InputError(
            "Factors are scored on the held-out images, and those of --test have none. Leave "
            "--test out, or pass the test images and their --factors to evaluate afterwards."
        )
    images = with_factors(load_images(source, **options), factors)
    hashes = content_hashes(images.pixels)
    given = np.full(len(images), "train") if images.split is None else images.split
    if not (given == "train").any():  # A slice of a set may hold its test images alone.
        given = np.full(len(images), "train")
    tests, first_test, warnings = images, 0, images.brief_warnings()
    if test_source is not None:
        value_range = None if isinstance(test_source, Images) else options["value_range"]
        tests = load_images(test_source, like=images.preparation, value_range=value_range)
        first_test, warnings = len(images), warnings + tests.brief_warnings("Test set: ")
        if own := int(np.sum(given == "test")):
            warnings.append(f"The source's own {own:,} test images gave way to the given test set.")
        hashes = np.concatenate([hashes, _hashes_beside(tests, images, hashes)])
        given = np.append(np.where(given == "test", "unused", given), np.full(len(tests), "test"))
    split = split_images(hashes, given)
    # In the order of their hashes, so that any first few are a random choice, and so that
    # the run does not depend on what the files are called.
    train, validation, test = (
        rows[np.argsort(hashes[rows], kind="stable")]
        for rows in (split.train, split.validation, split.test)
    )
    parts = [hashes[rows].tobytes() for rows in (train, validation, test)]
    record = DataRecord(
        name=source_name(source),
        fingerprint=hashlib.sha256(b"|".join(parts)).hexdigest(),
        binary=images.binary,
        train_images=len(train),
        validation_images=len(validation),
        test_images=len(test),
        notes=[*warnings, *split.notes],
        labels_fingerprint=None if images.labels is None else _digest(images.labels[train]),
    )
    used = np.concatenate([train, validation])
    seen = np.union1d(hashes[used], (hashes if images.origins is None else images.origins)[used])
    return Dataset(images, train, images[validation], tests[test - first_test], seen, record)


def _digest(labels: np.ndarray) -> str:
    return hashlib.sha256(repr(labels.tolist()).encode()).hexdigest()


def _hashes_beside(tests: Images, images: Images, hashes: np.ndarray) -> np.ndarray:
    """The hashes of `tests`. One scaled from the same original as one of `images` takes its."""
    own = content_hashes(tests.pixels)
    if tests.origins is None or images.origins is None:
        return own
    twins = dict(zip(images.origins.tolist(), hashes.tolist(), strict=True))
    return np.array(list(map(twins.get, tests.origins.tolist(), own.tolist())), own.dtype)
