"""The run folder: its files, their format, and the record of how the run was made."""

from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from estimand.data import Preparation
from estimand.runs.dataset import DataRecord
from estimand.runs.families import family_of
from estimand.runs.recipe import Recipe
from estimand.storage import read_arrays
from estimand.storage.files import must_be_whole
from estimand.storage.folders import MANIFEST, WEIGHTS
from estimand.storage.manifests import read_manifest, write_manifest
from estimand.training.history import History

FORMAT, FORMAT_VERSION = "estimand run", 4
CHECKPOINTS = ("checkpoint.safetensors", "checkpoint-2.safetensors")  # One for each stage.
HELD_OUT = "held_out.safetensors"


@dataclass(frozen=True)
class Manifest:
    """All that is settled before training starts."""

    recipe: Recipe
    preparation: Preparation
    data: DataRecord
    versions: dict[str, str]

    def write(self, folder: Path) -> None:
        record = asdict(self)
        record["settings"] = record.pop("recipe")
        write_manifest(folder / MANIFEST, FORMAT, FORMAT_VERSION, record)

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        record = read_manifest(folder / MANIFEST, FORMAT, FORMAT_VERSION)
        with must_be_whole(folder / MANIFEST):
            return cls(
                family_of(record["settings"]["model"]).recipe.from_json(record["settings"]),
                Preparation.from_json(record["preparation"]),
                DataRecord(**record["data"]),
                record["versions"],
            )


def read_weights(folder: Path) -> tuple[dict[str, np.ndarray], History]:
    arrays, record = read_arrays(folder / WEIGHTS)
    with must_be_whole(folder / WEIGHTS):
        return arrays, History(**record)
