"""Which feature network the user means, and both sets through it."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from estimand.data import Images
from estimand.data.images import all_grey
from estimand.errors import InputError
from estimand.metrics.features.cache import open_cache
from estimand.metrics.features.network import FeatureNetwork
from estimand.scores.mismatches import mismatches
from estimand.scores.sets import Vectors, shaped
from estimand.training.progress import progress_bar

Features: TypeAlias = str | os.PathLike[str] | Callable[[np.ndarray], Any] | FeatureNetwork
NAMES = ("dinov2-small", "dinov2-base", "dinov2-large", "inception", "local")


@dataclass(frozen=True)
class Extractor:
    """`score` describes these. They are checked before any image is read or JAX is imported."""

    features: Features | None = None
    weights: str | os.PathLike[str] | None = None
    sha256: str | None = None
    resize: str | None = None
    cache: bool = True

    def __post_init__(self) -> None:
        known = self.name or callable(self.features) or self.features is None
        if not (known or (isinstance(self.features, str | os.PathLike) and self._folder.is_dir())):
            raise InputError(
                f"features must be one of {', '.join(NAMES)}, a folder that holds DINOv2, or in "
                f"Python a function; got {self.features!r}."
            )
        if self.name != "inception" and (self.resize or self.sha256):
            raise InputError("resize and sha256 are for Inception. Pass --features inception too.")
        if self.weights is not None and self.features is not None and self.name not in NAMES[:-1]:
            raise InputError(f"weights are for {', '.join(NAMES[:-1])}. Leave them out.")

    @property
    def name(self) -> str | None:
        name = str(self.features).lower().removeprefix("facebook/")
        return name if isinstance(self.features, str) and name in NAMES else None

    @property
    def _folder(self) -> Path:
        return Path(str(self.features)).expanduser()

    def __call__(
        self, real: Images, generated: Images, progress: bool
    ) -> tuple[Vectors, Vectors, FeatureNetwork]:
        if self.name == "local":
            from estimand.metrics.features.local import local

            sizes = ([i.shape for i in islice(x.at_own_size(), 9)] for x in (real, generated))
            notes = mismatches(real, generated, *sizes)
            channels = 1 if all_grey(real.pixels) and all_grey(generated.pixels) else 3
            real, generated = (
                shaped(replace(images, reread=None), (*real.pixels.shape[1:3], channels))
                for images in (real, generated)
            )
            network = local(real.pixels, real.labels)
            features = [network(images.pixels) for images in (real, generated)]
        else:
            network = self.network()
            features, notes = self._extract(network, real, generated, progress)
        return (
            Vectors(features[0], real.labels, real.brief_warnings("Real set: ")),
            Vectors(features[1], None, generated.brief_warnings("Generated set: ") + notes),
            network,
        )

    def network(self) -> FeatureNetwork:
        if isinstance(self.features, FeatureNetwork):
            return self.features
        if callable(self.features):
            name = getattr(self.features, "__name__", type(self.features).__name__)
            return FeatureNetwork(self.features, {"network": f"own function {name}"})
        weights = None if self.weights is None else Path(self.weights).expanduser()
        if self.name == "inception":
            from estimand.metrics.features.inception import inception

            return inception(weights, self.resize and self.resize.lower(), self.sha256)
        from estimand.metrics.features.dinov2 import dinov2

        folder = weights if self.name or self.features is None else self._folder
        return dinov2(self.name if folder else self.name or NAMES[0], folder)

    def _extract(
        self, network: FeatureNetwork, real: Images, generated: Images, progress: bool
    ) -> tuple[list[np.ndarray], list[str]]:
        total = len(real) + len(generated)
        channels = max(real.pixels.shape[3], generated.pixels.shape[3])
        shapes: list[tuple[int, ...]] = []

        def stream(images: Images) -> Iterator[np.ndarray]:
            for image in images.at_own_size():
                shapes.append(image.shape)
                update(len(shapes) / total)
                yield image if image.shape[2] == channels else image.repeat(channels, axis=2)

        with ExitStack() as stack:
            update = stack.enter_context(progress_bar("Extracting features", progress))
            cached = self.cache and network.cacheable
            cache = stack.enter_context(open_cache(network.recipe)) if cached else None
            features = [network(stream(images), cache) for images in (real, generated)]
        return features, mismatches(real, generated, shapes[: len(real)], shapes[len(real) :])
