"""The images of one run, parted into those to learn from and those to be judged on."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from estimand.data import Images, ImageSource, load_images
from estimand.data.images import content_hashes
from estimand.data.labels import listed, place_of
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

    def record_for(self, recipe: Recipe) -> DataRecord:
        """With a note on any class that is only among the validation or test images."""
        if not recipe.classes:
            return self.record
        held = {str(name) for part in (self.validation, self.test) for name in part.classes}
        if not (unlearnt := sorted(x for x in held if place_of(x, recipe.classes) < 0)):
            return self.record
        note = (
            f"No training image is labelled {listed(unlearnt)}, so the model has no such class. "
            "Move some of those images into the training set."
        )
        return replace(self.record, notes=[*self.record.notes, note])


@dataclass(frozen=True)
class Unsplit:
    """A run's images as they were read.

    Attributes:
        tests: The given test set, if there is one.
        hashes: Those of `images`, and then of `tests`.
        given: For each hash, the part that the source puts it in.
    """

    name: str
    images: Images
    tests: Images | None
    hashes: np.ndarray
    given: np.ndarray
    notes: list[str]

    @property
    def labels(self) -> set[str]:
        """Those of the images that could be trained on, with "" if one of them has none."""
        return set(self._last_of_each_label)

    @cached_property
    def _last_of_each_label(self) -> dict[str, int]:
        if self.images.labels is None:
            return {}
        rows = self._by_hash(np.flatnonzero(self.given == "train"))
        return dict(zip(map(str, self.images.labels[rows].tolist()), rows.tolist(), strict=True))

    def split(self, classes: Collection[str] = ()) -> Dataset:
        """Each of `classes` keeps an image to train on.

        That is the last of its images to be held out, so the split changes only if a class would
        have none. A stored run's own classes therefore give the split that it began on.
        """
        images, hashes = self.images, self.hashes
        kept = [
            self._last_of_each_label[name] for name in classes if name in self._last_of_each_label
        ]
        split = split_images(hashes, self.given, kept)
        train, validation, test = map(self._by_hash, (split.train, split.validation, split.test))
        parts = [hashes[rows].tobytes() for rows in (train, validation, test)]
        record = DataRecord(
            name=self.name,
            fingerprint=hashlib.sha256(b"|".join(parts)).hexdigest(),
            binary=images.binary,
            train_images=len(train),
            validation_images=len(validation),
            test_images=len(test),
            notes=[*self.notes, *split.notes],
            labels_fingerprint=None if images.labels is None else _digest(images.labels[train]),
        )
        used = np.concatenate([train, validation])
        origins = hashes if images.origins is None else images.origins
        tests = images[test] if self.tests is None else self.tests[test - len(images)]
        seen = np.union1d(hashes[used], origins[used])
        return Dataset(images, train, images[validation], tests, seen, record)

    def _by_hash(self, rows: np.ndarray) -> np.ndarray:
        """In this order any first few are a random choice, whatever the files are called."""
        return rows[np.argsort(self.hashes[rows], kind="stable")]


def gather(source: ImageSource, test_source: ImageSource | None, **options: Any) -> Dataset:
    """Load and split the images, with no regard to their labels."""
    return read_unsplit(source, test_source, **options).split()


def read_unsplit(
    source: ImageSource,
    test_source: ImageSource | None,
    factors: TableSource | None = None,
    **options: Any,
) -> Unsplit:
    """`options` are those of `load_images`."""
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
    tests, warnings = None, images.brief_warnings()
    if test_source is not None:
        value_range = None if isinstance(test_source, Images) else options["value_range"]
        tests = load_images(test_source, like=images.preparation, value_range=value_range)
        warnings += tests.brief_warnings("Test set: ")
        if own := int(np.sum(given == "test")):
            warnings.append(f"The source's own {own:,} test images gave way to the given test set.")
        hashes = np.concatenate([hashes, _hashes_beside(tests, images, hashes)])
        given = np.append(np.where(given == "test", "unused", given), np.full(len(tests), "test"))
    return Unsplit(source_name(source), images, tests, hashes, given, warnings)


def _digest(labels: np.ndarray) -> str:
    return hashlib.sha256(repr(labels.tolist()).encode()).hexdigest()


def _hashes_beside(tests: Images, images: Images, hashes: np.ndarray) -> np.ndarray:
    """The hashes of `tests`. One scaled from the same original as one of `images` takes its."""
    own = content_hashes(tests.pixels)
    if tests.origins is None or images.origins is None:
        return own
    twins = dict(zip(images.origins.tolist(), hashes.tolist(), strict=True))
    return np.array(list(map(twins.get, tests.origins.tolist(), own.tolist())), own.dtype)
