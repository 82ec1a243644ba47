"""The choices that every run makes, whatever its model.

The rules look at the images and the budget, never at the machine's speed. A run stores the
choices themselves, so a later change of rule leaves stored runs as they are.
"""

import math
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from estimand.data.labels import place_of
from estimand.errors import InputError
from estimand.networks.adversarial import Pyramid
from estimand.networks.architectures import Shape
from estimand.runs.settings import Settings
from estimand.training.budget import Budget

MAX_DENSE_VALUES, MAX_CLASSES = 128 * 128 * 3, 1000


class Facts(NamedTuple):
    """What the rules may know of the training images, and of the user's own parts."""

    shape: Shape
    images: int
    binary: bool
    labels: np.ndarray | None = None
    custom: tuple[str, ...] = ()
    prior_fingerprint: str | None = None


@dataclass(frozen=True, kw_only=True)
class Recipe:
    model: str
    minutes: float | None
    epochs: float | None
    seed: int
    network: str
    architecture: Any
    latents: int
    batch_size: int
    learning_rate: float
    # Format versions 1 and 2 have none of these, as their models never see a label.
    conditional: bool = False
    classes: tuple[str, ...] = ()
    class_counts: tuple[int, ...] = ()

    @property
    def budget(self) -> Budget:
        return Budget(self.minutes, self.epochs)

    @property
    def log_shares(self) -> np.ndarray:
        """Of each class, or of the one class that a model without labels has."""
        counts = np.array(self.class_counts or [1], np.float32)
        return np.log(counts / counts.sum())

    def class_numbers(self, labels: Any) -> np.ndarray:
        """Each label's place among the classes, in any letter case, or else -1."""
        names, rows = np.unique(np.asarray(labels, str), return_inverse=True)
        return np.array([place_of(name, self.classes) for name in names], np.int32)[rows]

    def pixel_noise(self, asked: bool) -> bool:
        """Whether a sample's pixels are drawn, given whether the user asked for that."""
        if asked:
            raise InputError(f"The samples of {self.model} have no pixel noise. Leave noise out.")
        return False

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> Self:
        def tuples(fields: dict[str, Any]) -> dict[str, Any]:
            return {k: tuple(v) if isinstance(v, list) else v for k, v in fields.items()}

        kind = cls.kind_of_architecture(record["network"])
        return cls(**tuples(record) | {"architecture": kind(**tuples(record["architecture"]))})

    @staticmethod
    def kind_of_architecture(network: str) -> type:
        return Pyramid


def common_choices(asked: Settings, facts: Facts, pace: float = 1) -> dict[str, Any]:
    """The budget, the seed and, for a model that learns them, the classes."""
    minutes = _default_minutes(facts.images * math.prod(facts.shape), pace)
    choices = {
        "model": asked.model or "vae",
        "minutes": None if asked.epochs else asked.minutes or minutes,
        "epochs": asked.epochs,
        "seed": asked.seed or 0,
        "conditional": bool(asked.conditional),
    }
    if not asked.learns_classes:
        return choices
    labels = np.array([]) if facts.labels is None else facts.labels[facts.labels != ""]
    classes, counts = np.unique(labels, return_counts=True)
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise InputError(
            f"This model learns from labels of 2 to {MAX_CLASSES:,} classes, but the training "
            f"images have {len(classes):,}. Put them in a folder for each class, or pass --labels."
        )
    return choices | {"classes": tuple(map(str, classes)), "class_counts": tuple(counts.tolist())}


def _default_minutes(values: int, pace: float) -> float:
    """From 0.6 for 5,000 small grey images, growing as the root of the data, to at most 5."""
    return round(min(5, pace * 0.6 * max(1, math.sqrt(values / 4e6))), 1)


def check_dense(shape: Shape) -> None:
    if math.prod(shape) > MAX_DENSE_VALUES:
        raise InputError(
            f"A dense network takes at most {MAX_DENSE_VALUES:,} values an image, and these "
            f"have {math.prod(shape):,}. Use --network conv, or a smaller --size."
        )


def pyramid(network: str, shape: Shape, breadth: int, width: int) -> Pyramid:
    """Convolutions go down to a grid of at most seven cells a side."""
    if network == "dense":
        check_dense(shape)
        return Pyramid((), (), width, 2 if math.prod(shape) > 16 else 3)
    levels = max(1, math.ceil(math.log2(max(shape[:2]) / 7)))
    finest = breadth >> max(0, levels - 3)
    return Pyramid(
        (2,) * levels, tuple(max(8, finest << level) for level in range(levels)), width, 1
    )
