"""A trained model, and all that can be done with it."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from estimand.data import Images, ImageSource, Preparation, load_images
from estimand.data.labels import tidy_labels
from estimand.data.load import LabelSource
from estimand.data.tables import TableSource, with_factors
from estimand.errors import InputError, check_seed, check_whole
from estimand.estimate import Results
from estimand.models.latent import LatentModel
from estimand.models.structured_priors import WithCategory
from estimand.runs import codes as coding
from estimand.runs import compressing
from estimand.runs import folder as files
from estimand.runs.control import attribute_direction, find_label, single
from estimand.runs.evaluation import measure, unseen_images
from estimand.runs.families import family_of
from estimand.runs.family import Own
from estimand.runs.folder import Manifest
from estimand.runs.held_out import HeldOut
from estimand.runs.sampling import sample_images
from estimand.runs.settings import Effort
from estimand.runs.verdict import verdict
from estimand.storage import write_arrays
from estimand.storage.files import report_path
from estimand.storage.folders import REPORT, WEIGHTS, PathLike, check_finished, new_folder
from estimand.storage.manifests import read_results, write_results
from estimand.storage.trees import named_arrays, with_named_arrays
from estimand.training.history import History


@dataclass(eq=False)
class Run:
    """What `train` and `load` return. Images come out as uint8 (n, height, width, channels).

    Attributes:
        model: The encoder, decoder, prior and likelihood, as an Equinox module.
        results: The figures on the held-out images, unless training was told not to evaluate.
        path: The run's folder, if it has one.
    """

    model: LatentModel = field(repr=False)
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

    @property
    def classes(self) -> list[Any]:
        """What `sample` takes as a label: the classes that the model learnt, or its clusters."""
        recipe = self.manifest.recipe
        names = recipe.classes or range(getattr(recipe, "clusters", None) or 0)
        return tidy_labels(np.array(names)).tolist() if names else []

    def sample(
        self, count: int, *, label: Any = None, seed: int = 0, noise: bool = False
    ) -> np.ndarray:
        """New images, of one class if a `label` is given.

        A VAE's are the likelihood's mean, or with `noise` a draw from it.
        """
        check_whole("The number of samples", count, 1, 10_000_000)
        check_seed(seed)
        if label is not None and not self.classes:
            raise InputError("This model knows no classes. Train it with --conditional.")
        number = -1 if label is None else find_label(label, self.classes)
        return sample_images(
            self.model, count, seed, self.manifest.recipe.pixel_noise(noise), number
        )

    def encode(self, images: ImageSource) -> np.ndarray:
        """The mean of each image's posterior, as float32 (n, latents).

        For discrete codes those are probabilities, of which a categorical latent has several.
        """
        return coding.encode(self.model, self.prepare(images).pixels)

    def decode(self, codes: ArrayLike) -> np.ndarray:
        """The image for each of `codes`, shaped as `encode` gives them."""
        codes = np.asarray(codes, np.float32)
        length = self.held_out.training_codes.shape[1]
        if codes.shape[1:] != (length,) or not len(codes) or not np.isfinite(codes).all():
            raise InputError(
                f"Codes must be finite and of shape (n, {length}), as encode gives them; "
                f"got shape {codes.shape}."
            )
        return coding.decode(self.model, codes)

    def classify(self, images: ImageSource) -> np.ndarray:
        """The likeliest of `classes` for each image, by an aae's categorical code."""
        if not isinstance(self.model.prior, WithCategory):
            raise InputError("Only aae classifies, once trained with --classify or --clusters.")
        return np.array(self.classes)[self.encode(images)[:, -len(self.classes) :].argmax(axis=1)]

    def interpolate(self, start: ImageSource, end: ImageSource, steps: int = 10) -> np.ndarray:
        """The images along the straight line from one image's code to another's."""
        check_whole("The number of steps", steps, 2, 100_000)
        ends = [self.encode(single(image, self.model.shape)) for image in (start, end)]
        if any(len(codes) != 1 for codes in ends):
            counts = " and ".join(f"{len(codes):,}" for codes in ends)
            raise InputError(f"Wanted one image for each end; got {counts}. Give one file each.")
        return self.decode(np.linspace(ends[0][0], ends[1][0], steps))

    def direction(
        self,
        label: Any,
        *,
        away_from: Any = None,
        examples: ImageSource | None = None,
        labels: LabelSource | None = None,
    ) -> np.ndarray:
        """The mean code of images with `label`, less that of those with `away_from`, or any other.

        They are the labelled images that the run kept, or else `examples` with their `labels`.
        """
        if examples is None and labels is not None:
            raise InputError("Labels describe example images. Give the examples too.")
        images = self.held_out.images if examples is None else self.prepare(examples, labels=labels)
        parts = [(self.encode(images), images.labels)]
        if examples is None:
            parts.append((self.held_out.training_codes, self.held_out.training_labels))
        return attribute_direction(parts, label, away_from)

    def edit(self, images: ImageSource, direction: ArrayLike, strength: float = 1.0) -> np.ndarray:
        """Each image, decoded after its code has moved `strength` times along `direction`."""
        codes = self.encode(single(images, self.model.shape))
        if np.shape(direction) != codes.shape[1:] or not np.isfinite(strength):
            raise InputError(
                f"Wanted a direction of shape {codes.shape[1:]}, as run.direction(label) gives, "
                f"and a finite strength; got shape {np.shape(direction)} and {strength}."
            )
        return self.decode(codes + strength * np.asarray(direction))

    def evaluate(
        self,
        images: ImageSource | None = None,
        *,
        labels: LabelSource | None = None,
        factors: TableSource | None = None,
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
        check_seed(seed)
        page = report_path(report)
        chosen, notes, unseen = self.held_out.images, self.manifest.data.notes, True
        if images is not None:
            new = self.prepare(images, labels=labels, value_range=value_range)
            chosen, notes, unseen = unseen_images(with_factors(new, factors), self.held_out.seen)
        elif any(given is not None for given in (labels, factors, value_range)):
            raise InputError(
                "Labels, factors and a range describe new images. Give the images too."
            )
        yardsticks = self.held_out.yardsticks if images is None else {}
        results = measure(
            self.model, self.manifest, self.history, chosen, yardsticks, effort, seed, progress
        )
        results.recipe["held_out"] = unseen
        results.warnings.extend(notes)
        if page:
            self._write_report(page, chosen, results)
        return results

    def compress(
        self,
        images: ImageSource,
        out: PathLike,
        *,
        value_range: tuple[float, float] | None = None,
        overwrite: bool = False,
        progress: bool = False,
    ) -> Results:
        """Write `images` to one file, without loss, and return its size beside other formats'.

        Images that this model could take only after a lossy conversion are refused.
        """
        path, recipe = Path(out).expanduser(), self.manifest.recipe
        return compressing.compress(
            self.model, recipe, self.preparation, images, path, value_range, overwrite, progress
        )

    def decompress(
        self,
        file: PathLike,
        out: PathLike | None = None,
        *,
        overwrite: bool = False,
        progress: bool = False,
    ) -> Images:
        """The pixels and names that `compress` stored in `file`.

        `out` is a .npy file, which gets the source's own array, or a new folder for image files.
        """
        path, target = Path(file).expanduser(), None if out is None else Path(out).expanduser()
        return compressing.decompress(
            self.model, self.manifest.recipe, path, target, overwrite, progress
        )

    def save(self, folder: PathLike) -> None:
        """Write the run to a new folder, from which `load` reopens it."""
        folder = Path(folder).expanduser()
        with new_folder(folder):
            self.manifest.write(folder)
            self.write_model(folder)
            self.write_results(folder)
        self.path = folder

    def write_model(self, folder: Path) -> None:
        self.held_out.write(folder)
        write_arrays(folder / WEIGHTS, named_arrays(self.model), asdict(self.history))

    def write_results(self, folder: Path) -> None:
        if self.results is not None:
            write_results(folder, self.results)
            self._write_report(folder / REPORT, self.held_out.images, self.results)

    def _write_report(self, path: Path, images: Images, results: Results) -> None:
        from estimand.runs.reporting import write_report  # Matplotlib is slow to import.

        write_report(path, self, images, results)


def load(folder: PathLike, *, encoder: Any = None, decoder: Any = None) -> Run:
    """Reopen a run. One that was trained with your own networks needs them again, untrained."""
    folder = Path(folder).expanduser()
    manifest = Manifest.read(folder)
    check_finished(folder)
    pixels = np.zeros((1, *manifest.preparation.shape), np.uint8)
    blank = family_of(manifest.recipe.model).build(manifest.recipe, pixels, Own(encoder, decoder))
    arrays, history = files.read_weights(folder)
    model = with_named_arrays(blank, jax.device_put(arrays))
    held_out = HeldOut.read(folder, manifest.preparation)
    return Run(model, manifest, history, held_out, read_results(folder), folder)
