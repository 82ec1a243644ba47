"""The run folder: its files, their format, and the record of how the run was made."""

from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np

from estimand.data import Images, Preparation
from estimand.estimate import Estimate
from estimand.runs.recipe import Recipe
from estimand.storage import read_arrays, write_arrays, write_json
from estimand.storage.files import damaged
from estimand.storage.folders import read_manifest
from estimand.training.history import History

FORMAT, FORMAT_VERSION = "estimand run", 1
MANIFEST = "run.json"
CHECKPOINT = "checkpoint.safetensors"
WEIGHTS = "weights.safetensors"  # Written once training is over, so it marks a finished run.
HELD_OUT = "held_out.safetensors"
METRICS = "metrics.json"
REPORT = "report.html"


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


@dataclass(frozen=True)
class Manifest:
    """All that is settled before training starts."""

    recipe: Recipe
    preparation: Preparation
    data: DataRecord
    versions: dict[str, str]

    def write(self, folder: Path) -> None:
        record = {"format": FORMAT, "format_version": FORMAT_VERSION} | asdict(self)
        record["settings"] = record.pop("recipe")
        write_json(folder / MANIFEST, record)

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        record = read_manifest(folder / MANIFEST, FORMAT, FORMAT_VERSION)
        try:
            return cls(
                Recipe.from_json(record["settings"]),
                Preparation.from_json(record["preparation"]),
                DataRecord(**record["data"]),
                record["versions"],
            )
        except (KeyError, TypeError, AttributeError) as error:
            raise damaged(folder / MANIFEST, repr(error)) from error


def library_versions() -> dict[str, str]:
    return {
        name: version(name) for name in ("estimand", "jax", "equinox", "optax", "numpy", "pillow")
    }


@dataclass(frozen=True)
class HeldOut:
    """What lets a run be evaluated without its training images.

    Attributes:
        images: The test images.
        seen: The content hashes of the training and validation images.
        yardsticks: Figures that needed the training images, to set beside the test figures.
    """

    images: Images
    seen: np.ndarray
    yardsticks: dict[str, Estimate]

    def write(self, folder: Path) -> None:
        labels = self.images.labels
        record = {
            "names": list(self.images.names),
            "labels": None if labels is None else labels.tolist(),
            "yardsticks": {name: asdict(figure) for name, figure in self.yardsticks.items()},
        }
        write_arrays(folder / HELD_OUT, {"pixels": self.images.pixels, "seen": self.seen}, record)

    @classmethod
    def read(cls, folder: Path, preparation: Preparation) -> "HeldOut":
        arrays, record = read_arrays(folder / HELD_OUT)
        try:
            labels = None if record["labels"] is None else np.array(record["labels"])
            images = Images(arrays["pixels"], record["names"], preparation, labels)
            yardsticks = {name: Estimate(**figure) for name, figure in record["yardsticks"].items()}
            return cls(images, arrays["seen"], yardsticks)
        except (KeyError, TypeError) as error:
            raise damaged(folder / HELD_OUT, repr(error)) from error


def read_weights(folder: Path) -> tuple[dict[str, np.ndarray], History]:
    arrays, record = read_arrays(folder / WEIGHTS)
    try:
        return arrays, History(**record)
    except TypeError as error:
        raise damaged(folder / WEIGHTS, repr(error)) from error
