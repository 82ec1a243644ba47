"""What a run keeps, so that it can be evaluated and reported on without its training images."""

from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from estimand.data import Images, Preparation
from estimand.data.images import content_hashes
from estimand.data.tables import column_of
from estimand.estimate import Estimate
from estimand.metrics.copying import LEAST_TO_TRAIN, copied_images
from estimand.models.latent import LatentModel
from estimand.runs.codes import encode
from estimand.runs.dataset import Dataset
from estimand.runs.families import family_of
from estimand.runs.folder import HELD_OUT
from estimand.runs.recipe import Recipe
from estimand.runs.sampling import sample_images
from estimand.scores.figures import closest_pairs, copy_figures
from estimand.storage import read_arrays, write_arrays
from estimand.storage.files import must_be_whole

MAP_POINTS, COPY_SAMPLES = 800, 1000


@dataclass(frozen=True)
class HeldOut:
    """The test images, and what the training images leave behind.

    Attributes:
        seen: The content hashes of the training and validation images.
        yardsticks: Figures that needed the training images, to set beside the test figures.
        training_codes: The codes of a few training images, to fill out the report's map.
        closest: The samples that come nearest to being copies, and their training images.
    """

    images: Images
    seen: np.ndarray
    yardsticks: dict[str, Estimate]
    training_codes: np.ndarray
    training_labels: np.ndarray | None
    closest: np.ndarray | None = None

    def write(self, folder: Path) -> None:
        labels = {"labels": self.images.labels, "training_labels": self.training_labels}
        record = {
            "names": list(self.images.names),
            "yardsticks": {name: asdict(figure) for name, figure in self.yardsticks.items()},
            **{name: values.tolist() for name, values in labels.items() if values is not None},
        }
        if factors := self.images.factors:  # As text, since JSON has no NaN.
            record["factors"] = {
                name: cells.astype(str).tolist() for name, cells in factors.items()
            }
        arrays = {"pixels": self.images.pixels, "seen": self.seen, "codes": self.training_codes}
        arrays |= {} if self.closest is None else {"closest": self.closest}
        write_arrays(folder / HELD_OUT, arrays, record)

    @classmethod
    def read(cls, folder: Path, preparation: Preparation) -> "HeldOut":
        arrays, record = read_arrays(folder / HELD_OUT)
        with must_be_whole(folder / HELD_OUT):
            labels, training_labels = (
                np.array(record[name]) if name in record else None
                for name in ("labels", "training_labels")
            )
            factors = {
                name: column_of(cells, typed=False)
                for name, cells in record.get("factors", {}).items()
            }
            images = Images(
                arrays["pixels"], record["names"], preparation, labels, factors=factors or None
            )
            yardsticks = {name: Estimate(**figure) for name, figure in record["yardsticks"].items()}
            seen, codes, closest = arrays["seen"], arrays["codes"], arrays.get("closest")
            return cls(images, seen, yardsticks, codes, training_labels, closest)


def hold_out(model: LatentModel, recipe: Recipe, dataset: Dataset) -> HeldOut:
    few = dataset.training_sample(1 << 22)[:MAP_POINTS]
    yardsticks = family_of(recipe.model).yardsticks(model, dataset)
    codes, labels = encode(model, few.pixels), few.labels
    closest, pixels = None, dataset.images.pixels
    if len(np.unique(content_hashes(few.pixels))) >= LEAST_TO_TRAIN:
        samples, fresh = (
            sample_images(model, COPY_SAMPLES, 0, recipe.pixel_noise(False)),
            dataset.test.pixels[:COPY_SAMPLES],
        )
        copies = copied_images(fresh, samples, pixels, dataset.train_rows)
        yardsticks |= copy_figures(copies)
        closest = closest_pairs(copies, samples, pixels)
    return HeldOut(dataset.test, dataset.seen, yardsticks, codes, labels, closest)
