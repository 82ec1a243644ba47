"""What a run keeps, so that it can be evaluated and reported on without its training images."""

import math
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from estimand.data import Images, Preparation
from estimand.estimate import Estimate
from estimand.metrics.likelihood import NATS, bits_per_dim, independent_pixel_nll
from estimand.models.vae import VAE
from estimand.runs.dataset import Dataset
from estimand.runs.folder import HELD_OUT
from estimand.runs.scoring import score_images
from estimand.storage import read_arrays, write_arrays
from estimand.storage.files import must_be_whole

MAP_POINTS = 800


@dataclass(frozen=True)
class HeldOut:
    """The test images, and what the training images leave behind.

    Attributes:
        seen: The content hashes of the training and validation images.
        yardsticks: Figures that needed the training images, to set beside the test figures.
        training_codes: The codes of a few training images, to fill out the report's map.
    """

    images: Images
    seen: np.ndarray
    yardsticks: dict[str, Estimate]
    training_codes: np.ndarray
    training_labels: np.ndarray | None

    def write(self, folder: Path) -> None:
        labels = {"labels": self.images.labels, "training_labels": self.training_labels}
        record = {
            "names": list(self.images.names),
            "yardsticks": {name: asdict(figure) for name, figure in self.yardsticks.items()},
            **{name: values.tolist() for name, values in labels.items() if values is not None},
        }
        arrays = {"pixels": self.images.pixels, "seen": self.seen, "codes": self.training_codes}
        write_arrays(folder / HELD_OUT, arrays, record)

    @classmethod
    def read(cls, folder: Path, preparation: Preparation) -> "HeldOut":
        arrays, record = read_arrays(folder / HELD_OUT)
        with must_be_whole(folder / HELD_OUT):
            labels, training_labels = (
                np.array(record[name]) if name in record else None
                for name in ("labels", "training_labels")
            )
            images = Images(arrays["pixels"], record["names"], preparation, labels)
            yardsticks = {name: Estimate(**figure) for name, figure in record["yardsticks"].items()}
            return cls(images, arrays["seen"], yardsticks, arrays["codes"], training_labels)


def hold_out(vae: VAE, dataset: Dataset) -> HeldOut:
    few, many = dataset.training_sample(1 << 22), dataset.training_sample(1 << 24)
    scores = score_images(vae, few.pixels, 1, seed=0)
    baseline = independent_pixel_nll(many.pixels, dataset.test.pixels, vae.likelihood.levels)
    yardsticks = {
        "training_negative_elbo": Estimate.of_mean(scores.negative_elbo, NATS),
        "baseline_bits_per_dim": bits_per_dim(baseline, math.prod(vae.shape)),
    }
    codes, labels = scores.code_mean.reshape(len(few), -1)[:MAP_POINTS], few[:MAP_POINTS].labels
    return HeldOut(dataset.test, dataset.seen, yardsticks, codes, labels)
