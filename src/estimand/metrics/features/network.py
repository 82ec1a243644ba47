"""What a feature network is, and how any number of images go through one."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, groupby, islice
from typing import Any, NamedTuple

import numpy as np

from estimand.errors import InputError
from estimand.metrics.features.cache import FeatureCache
from estimand.parallel import in_threads

BATCH_BYTES = 1 << 26


@dataclass(frozen=True)
class FeatureNetwork:
    """A way from images to feature vectors.

    Attributes:
        embed: A batch of inputs to an array of shape (batch, width).
        recipe: All that the features depend on, as JSON values. Every score records it.
        prepare: One uint8 image of shape (height, width, 1 or 3) to an input of `embed`.
        classify: Features to logits, for a network that has classes.
        batch: The most inputs that `embed` is given at once.
        threads: How many calls of `embed` may run side by side.
        across_hosts: Whether every process must call `embed`, on the same inputs.
    """

    embed: Callable[[np.ndarray], Any]
    recipe: dict[str, Any]
    prepare: Callable[[np.ndarray], np.ndarray] = np.asarray
    classify: Callable[[np.ndarray], np.ndarray] | None = None
    batch: int = 64
    threads: int = 1
    across_hosts: bool = False

    @property
    def cacheable(self) -> bool:
        """Only a hash of its weights tells when it has changed, and hosts must stay in step."""
        return "weights_sha256" in self.recipe and not self.across_hosts

    def __call__(
        self, images: Iterable[np.ndarray], cache: FeatureCache | None = None
    ) -> np.ndarray:
        """The float32 features of each image, of which only a few are in memory at a time."""
        rows: list[Any] = []

        def unknown() -> Iterator[_Input]:
            for row, image in enumerate(images):
                key = cache.key(image) if cache else b""
                rows.append(cache.get(key) if cache else None)
                if rows[row] is None:
                    yield _Input(row, key, self.prepare(image))

        for batch, features in in_threads(self._embed, self._batches(unknown()), self.threads):
            for item, vector in zip(batch, features, strict=True):
                rows[item.row] = vector
                if cache:
                    cache.put(item.key, vector)
        if len(widths := sorted(set(map(len, rows)))) > 1:
            raise InputError(
                f"Every image needs as many features, but some got {widths[0]:,} and some "
                f"{widths[-1]:,}. Bring the images to one size, in the function or with `size`."
            )
        return np.stack(rows)

    def _batches(self, inputs: Iterable["_Input"]) -> Iterator[list["_Input"]]:
        for _, alike in groupby(inputs, lambda item: item.values.shape):
            for first in alike:
                room = min(self.batch, 1 + BATCH_BYTES // first.values.nbytes)
                yield list(chain([first], islice(alike, room - 1)))  # noqa: B031

    def _embed(self, batch: list["_Input"]) -> tuple[list["_Input"], np.ndarray]:
        features = np.asarray(self.embed(np.stack([item.values for item in batch])))
        numbers = np.can_cast(features.dtype, float, "same_kind")
        if features.ndim != 2 or len(features) != len(batch) or not numbers:
            raise InputError(
                f"For {len(batch)} images, a feature function must return numbers of shape "
                f"({len(batch)}, width); got {features.dtype} of shape {features.shape}."
            )
        return batch, features.astype(np.float32)


class _Input(NamedTuple):
    row: int
    key: bytes
    values: np.ndarray
