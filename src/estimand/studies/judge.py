"""The one feature network, and the real images that every trial's samples are scored against."""

from dataclasses import dataclass

import numpy as np

from estimand.errors import InputError
from estimand.metrics.features.local import local
from estimand.metrics.features.network import FeatureNetwork
from estimand.metrics.samples import compare_features
from estimand.runs.dataset import Dataset
from estimand.runs.sampling import scored_count
from estimand.scores.extraction import Extractor

SCORES = ("frechet", "kernel", "precision", "recall", "coverage")
FEWEST_REAL, FEWEST_SAMPLES, MOST_TO_VALIDATE = 10, 1000, 2000


@dataclass(frozen=True)
class Judge:
    """`real` holds the features of the "validation" and the "test" images."""

    network: FeatureNetwork
    real: dict[str, np.ndarray]

    @classmethod
    def of(cls, dataset: Dataset, extractor: Extractor) -> "Judge":
        count = scored_count(dataset.images)
        parts = {"validation": dataset.validation[:MOST_TO_VALIDATE], "test": dataset.test[:count]}
        for name, images in parts.items():
            if len(images) < FEWEST_REAL:
                raise InputError(
                    f"A study needs {FEWEST_REAL} {name} images or more to tell models apart; got "
                    f"{len(images)}. Add images: hundreds at least."
                )
        # From training images, so that it has seen none of those that it judges by.
        few = dataset.images[dataset.train_rows[:count]]
        network = (
            local(few.pixels, few.labels) if extractor.name == "local" else extractor.network()
        )
        return cls(network, {name: network(images.pixels) for name, images in parts.items()})

    def samples_for(self, part: str) -> int:
        return max(FEWEST_SAMPLES, len(self.real[part]))

    def scores(self, part: str, pixels: np.ndarray) -> dict[str, float]:
        figures = compare_features(self.real[part], self.network(pixels), quick=True)
        return {f"{part}_{name}": float(figures[name].value) for name in SCORES}

    def yardsticks(self, dataset: Dataset) -> dict[str, float]:
        """The test distance of training images, and of a model that draws only their mean."""
        real = dataset.images.pixels[dataset.train_rows[: self.samples_for("test")]]
        mean = self.network(real.mean(axis=0, keepdims=True).round().astype(np.uint8))[0]
        blank = np.mean(np.sum((self.real["test"] - mean) ** 2, axis=1))
        return {"floor": self.scores("test", real)["test_frechet"], "blank": float(blank)}
