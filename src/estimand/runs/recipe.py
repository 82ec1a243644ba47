"""Every choice that makes a run, and the rules that make those left open.

The rules look at the images and the budget, never at the machine's speed. A run stores the
choices themselves, so a later change of rule leaves stored runs as they are.
"""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any

from estimand.networks.architectures import Convolutional, Dense, Shape
from estimand.runs.settings import Settings
from estimand.training.budget import Budget

DENSE_IMAGES_A_MINUTE = 1.5e6  # Roughly, on two cores. It turns minutes into a network's size.
DECAY_EPOCHS = 12  # Weight decay forgets at this pace, so a small set is held back more.


@dataclass(frozen=True)
class Recipe:
    model: str
    minutes: float | None
    epochs: float | None
    seed: int
    likelihood: str
    likelihood_components: int
    prior: str
    prior_components: int
    network: str
    architecture: Dense | Convolutional
    custom: tuple[str, ...]  # Which of "encoder" and "decoder" are the user's own.
    centring: str  # Whether the data's mean is taken by "pixel" or by "channel".
    latents: int
    beta: float
    bound_samples: int
    batch_size: int
    learning_rate: float
    weight_decay: float

    @property
    def budget(self) -> Budget:
        return Budget(self.minutes, self.epochs)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> "Recipe":
        def tuples(fields: dict[str, Any]) -> dict[str, Any]:
            return {k: tuple(v) if isinstance(v, list) else v for k, v in fields.items()}

        kind = Dense if record["network"] == "dense" else Convolutional
        return cls(**tuples(record) | {"architecture": kind(**tuples(record["architecture"]))})


def choose_recipe(
    settings: Settings, shape: Shape, count: int, binary: bool, custom: tuple[str, ...] = ()
) -> Recipe:
    """Fill in the settings for `count` training images of this shape."""
    asked = settings.with_model_defaults()
    height, width, channels = shape
    minutes = None if asked.epochs else asked.minutes or default_minutes(count * math.prod(shape))
    views = count * (asked.epochs or 0) + DENSE_IMAGES_A_MINUTE * (minutes or 0)
    likelihood = asked.likelihood or ("bernoulli" if binary else "logistic")
    network = asked.network or ("dense" if channels == 1 and height * width <= 32 * 32 else "conv")

    architecture: Dense | Convolutional
    if network == "dense":
        architecture, batch_size, learning_rate = _dense(min(views, 150 * count))
        latents = asked.latents or min(32, math.prod(shape))
    else:
        photographs = channels == 3 or likelihood != "bernoulli"
        architecture, latents = _convolutional(shape, asked.latents, photographs and not custom)
        batch_size, learning_rate = 32, 2e-3
    batch_size = min(count, asked.batch_size or min(batch_size, max(16, count // 16)))
    learning_rate = asked.learning_rate or learning_rate
    prior = asked.prior or "mixture"
    mixed = likelihood == "logistic" and network == "dense" and "decoder" not in custom
    return Recipe(
        model=asked.model or "vae",
        minutes=minutes,
        epochs=asked.epochs,
        seed=asked.seed or 0,
        likelihood=likelihood,
        likelihood_components=2 if mixed else 1,
        prior=prior,
        prior_components=max(1, min(count // 100, 256, 8192 // latents))
        if prior == "mixture"
        else 1,
        network=network,
        architecture=architecture,
        custom=custom,
        centring="pixel" if count >= 1000 and channels == 1 else "channel",
        latents=latents,
        beta=asked.beta or 1.0,
        bound_samples=asked.bound_samples or 1,
        batch_size=batch_size,
        learning_rate=learning_rate,
        weight_decay=min(1.0, batch_size / (count * learning_rate * DECAY_EPOCHS)),
    )


def default_minutes(values: int) -> float:
    """From 0.6 for 5,000 small grey images, growing as the root of the data, to at most 5."""
    return round(min(5, 0.6 * max(1, math.sqrt(values / 4e6))), 1)


def _dense(views: float) -> tuple[Dense, int, float]:
    """The network, batch size and learning rate for a run that will see this many images."""
    if views < 1.5e6:
        return Dense(256, 1, 1), 128, 4e-3
    if views < 6e6:
        return Dense(224, 2, 3), 256, 3e-3
    return Dense(256, 2, 4), 256, 2.5e-3


def _convolutional(shape: Shape, latents: int | None, local: bool) -> tuple[Convolutional, int]:
    """Halve the image until it is at most 4 cells a side. A large one is first quartered."""
    halvings = max(1, math.ceil(math.log2(max(shape[:2]) / 4)))
    strides = (4, *[2] * (halvings - 2)) if halvings > 3 else (2,) * halvings
    channels = tuple(min(128, 16 * math.prod(strides[: at + 1])) for at in range(len(strides)))
    network = Convolutional(strides, channels, width=256, depth=1, local=False)
    cells = math.prod(network.grid(shape))
    latents = latents or (16 * cells if local else 32)
    return replace(network, local=local and latents % cells == 0 and latents >= 4 * cells), latents
