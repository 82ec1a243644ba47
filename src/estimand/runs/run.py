"""A trained model, and all that can be done with it."""

import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from estimand.data import Images, ImageSource, Preparation, load_images
from estimand.data.images import content_hashes
from estimand.data.load import LabelSource
from estimand.errors import InputError, check_seed, check_whole
from estimand.estimate import Estimate, Results
from estimand.models.vae import VAE
from estimand.runs import folder as files
from estimand.runs.building import build_vae
from estimand.runs.evaluation import measure
from estimand.runs.folder import Manifest
from estimand.runs.held_out import HeldOut
from estimand.runs.sampling import sample_images, score_samples
from estimand.runs.scoring import block_size
from estimand.runs.settings import DISCRETE, Effort
from estimand.runs.verdict import model_warnings, training_warnings, verdict
from estimand.scores.verdict import copy_warnings
from estimand.storage import read_json, write_arrays, write_json
from estimand.storage.files import must_be_whole
from estimand.storage.folders import is_vacant, sole_writer
from estimand.storage.trees import named_arrays, with_named_arrays
from estimand.training.compiling import compiled, in_blocks
from estimand.training.history import History

PathLike = str | os.PathLike[str]


@dataclass(eq=False)
class Run:
    """What `train` and `load` return. Images come out as uint8 (n, height, width, channels).

    Attributes:
        model: The VAE, an Equinox module.
        results: The figures on the held-out images, unless training was told not to evaluate.
        path: The run's folder, if it has one.
    """

    model: VAE = field(repr=False)
    manifest: Manifest = field(repr=False)
    history: History = field(repr=False)
    held_out: HeldOut = field(repr=False)
    results: Results | None = field(default=None, repr=False)
    path: Path | None = None

    @property
    def preparation(self) -> Preparation:
        return self.manifest.preparation

    @property
    def verdict(self) -> list[str]:
        """How good the model is, in the sentences that open its report."""
        return [] if self.results is None else verdict(self.results, self.history)

    def prepare(self, images: ImageSource, **options: Any) -> Images:
        """Read new images as the run's own were read. `options` are `labels` and `value_range`."""
        return load_images(images, like=self.preparation, **options)

    def sample(self, count: int, *, seed: int = 0, noise: bool = False) -> np.ndarray:
        """New images. Each is the likelihood's mean, or with `noise` a draw from it."""
        check_whole("The number of samples", count, 1, 10_000_000)
        check_seed(seed)
        return sample_images(self.model, count, seed, noise)

    def encode(self, images: ImageSource) -> np.ndarray:
        """The mean of each image's posterior, as float32 (n, latents).

        For discrete codes those are probabilities, of which a categorical latent has several.
        """
        pixels = self.prepare(images).pixels
        return in_blocks(
            lambda block, _: _encode(self.model, block), pixels, block_size(self.model)
        )

    def decode(self, codes: ArrayLike) -> np.ndarray:
        """The image for each of `codes`, shaped as `encode` gives them."""
        codes = np.asarray(codes, np.float32)
        length = self.manifest.recipe.latents * self.model.family.width
        if codes.shape[1:] != (length,) or not len(codes) or not np.isfinite(codes).all():
            raise InputError(
                f"Codes must be finite and of shape (n, {length}), as encode gives them; "
                f"got shape {codes.shape}."
            )
        return in_blocks(lambda block, _: _decode(self.model, block), codes, block_size(self.model))

    def evaluate(
        self,
        images: ImageSource | None = None,
        *,
        labels: LabelSource | None = None,
        value_range: tuple[float, float] | None = None,
        nll_samples: int = 1000,
        nll_images: int | None = None,
        ais: bool = False,
        ais_steps: int = 500,
        ais_images: int | None = None,
        seed: int = 0,
        report: PathLike | None = None,
        progress: bool = False,
    ) -> Results:
        """Measure the model on `images`, or on the run's own test images.

        Any that it trained on are left out. The NLL takes `nll_samples` importance samples for
        each of `nll_images` random images, and the ELBO carries it over to the rest. `ais` adds
        annealed importance sampling, in `ais_steps` steps for each of `ais_images` images. With
        `report`, a page is written there. The run's folder is left as it is.
        """
        effort = Effort(nll_samples, nll_images, ais, ais_steps, ais_images)
        recipe, data = self.manifest.recipe, self.manifest.data
        if ais and recipe.model in DISCRETE:
            raise InputError(
                f"Annealing moves codes along their gradients, and those of {recipe.model} are "
                "discrete. For a tighter likelihood, raise --nll-samples."
            )
        check_seed(seed)
        if images is None:
            if labels is not None or value_range is not None:
                raise InputError("Labels and a range describe new images. Give the images too.")
            chosen, notes, unseen = self.held_out.images, data.notes, True
        else:
            chosen, notes, unseen = self._unseen(
                self.prepare(images, labels=labels, value_range=value_range)
            )
        figures, method = measure(self.model, chosen.pixels, effort, seed, progress)
        samples = score_samples(self.model, chosen, seed)
        figures |= samples.figures | (self.held_out.yardsticks if images is None else {})
        figures["train_seconds"] = Estimate(self.history.seconds, None, "s")
        facts = {name: value for name, value in asdict(data).items() if name != "notes"}
        results = Results(
            figures,
            {
                **recipe.to_json(),
                **facts,
                **method,
                **samples.recipe,
                "binary": chosen.binary,
                "held_out": unseen,
                "steps": self.history.step,
                "preparation": asdict(self.preparation),
                "versions": self.manifest.versions,
            },
            [
                *model_warnings(figures, recipe, self.history, len(chosen)),
                *copy_warnings(figures),
                *samples.warnings,
                *training_warnings(self.history, data.train_images),
                *notes,
            ],
        )
        if report is not None:
            self._write_report(Path(report).expanduser(), chosen, results)
        return results

    def save(self, folder: PathLike) -> None:
        """Write the run to a new folder, from which `load` reopens it."""
        folder = Path(folder).expanduser()
        check_vacant(folder)
        with sole_writer(folder):
            check_vacant(folder)
            self.manifest.write(folder)
            self.write_model(folder)
            self.write_results(folder)
        self.path = folder

    def write_model(self, folder: Path) -> None:
        self.held_out.write(folder)
        write_arrays(folder / files.WEIGHTS, named_arrays(self.model), asdict(self.history))

    def write_results(self, folder: Path) -> None:
        if self.results is not None:
            write_json(folder / files.METRICS, self.results.to_json())
            self._write_report(folder / files.REPORT, self.held_out.images, self.results)

    def _write_report(self, path: Path, images: Images, results: Results) -> None:
        from estimand.runs.reporting import write_report  # Matplotlib is slow to import.

        write_report(path, self, images, results)

    def _unseen(self, images: Images) -> tuple[Images, list[str], bool]:
        """The images to evaluate on, notes on them, and whether they are new to the model."""
        seen = np.isin(content_hashes(images.pixels), self.held_out.seen)
        if images.origins is not None:
            seen |= np.isin(images.origins, self.held_out.seen)
        if seen.all():
            note = (
                f"All {len(images):,} images were used in training, so these figures flatter the "
                "model. Evaluate on other images, or on none to use the run's held-out ones."
            )
            return images, [note, *images.warnings], False
        if seen.any():
            note = (
                f"{seen.sum():,} of the {len(images):,} images were used in training, "
                "and were left out."
            )
            return images[~seen], [note, *images.warnings], True
        return images, images.warnings, True


def load(folder: PathLike, *, encoder: Any = None, decoder: Any = None) -> Run:
    """Reopen a run. One that was trained with your own networks needs them again, untrained."""
    folder = Path(folder).expanduser()
    manifest = Manifest.read(folder)
    if not (folder / files.WEIGHTS).exists():
        raise InputError(
            f"{folder} has no {files.WEIGHTS}, so its training has not finished. If it was "
            "interrupted, repeat the train command with --resume."
        )
    blank = build_vae(
        manifest.recipe, np.zeros((1, *manifest.preparation.shape), np.uint8), encoder, decoder
    )
    arrays, history = files.read_weights(folder)
    model = with_named_arrays(blank, jax.device_put(arrays))
    results = None
    if (metrics := folder / files.METRICS).exists():
        record = read_json(metrics)
        with must_be_whole(metrics):
            results = Results.from_json(record)
    return Run(
        model, manifest, history, HeldOut.read(folder, manifest.preparation), results, folder
    )


def check_vacant(folder: Path) -> None:
    if not is_vacant(folder):
        resume = ", or pass --resume to go on with it" if (folder / files.MANIFEST).exists() else ""
        raise InputError(
            f"{folder} already exists, and is never overwritten. Choose another --out{resume}."
        )


@compiled
def _encode(vae: VAE, pixels: Array) -> Array:
    return vae.posterior(pixels / np.float32(255)).mean.reshape(len(pixels), -1)


@compiled
def _decode(vae: VAE, codes: Array) -> Array:
    return vae.decode(codes)
