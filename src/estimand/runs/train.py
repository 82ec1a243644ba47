"""`train`: images in, a trained and evaluated run out."""

import time
from contextlib import ExitStack
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from estimand.data import ImageSource
from estimand.data.load import LabelSource
from estimand.data.tables import TableSource
from estimand.errors import InputError
from estimand.estimate import Results
from estimand.metrics.vectors import checked
from estimand.models.latent import LatentModel
from estimand.runs import folder as files
from estimand.runs.dataset import Dataset, Unsplit, read_unsplit
from estimand.runs.families import family_of
from estimand.runs.family import Own
from estimand.runs.folder import Manifest
from estimand.runs.held_out import hold_out
from estimand.runs.recipe import Facts
from estimand.runs.resuming import check_same_run
from estimand.runs.run import Run, load
from estimand.runs.settings import Effort, Settings
from estimand.storage.folders import REPORT, WEIGHTS, PathLike, claimed, is_resumed
from estimand.storage.manifests import library_versions
from estimand.training.batches import Batches
from estimand.training.budget import Budget
from estimand.training.devices import check_same_everywhere, from_leader
from estimand.training.history import History
from estimand.training.loop import Learner, run_loop
from estimand.training.progress import progress_bar

HEADLINES = {
    "negative_elbo": "negative ELBO {:,.1f}",
    "frechet": "Frechet distance {:,.1f}",
    "loss": "loss {:.3f}",
}


def train(
    images: ImageSource,
    model: str | None = None,
    *,
    out: PathLike | None = None,
    minutes: float | None = None,
    epochs: float | None = None,
    test: ImageSource | None = None,
    labels: LabelSource | None = None,
    factors: TableSource | None = None,
    size: int | tuple[int, int] | None = None,
    value_range: tuple[float, float] | None = None,
    seed: int | None = None,
    resume: bool = False,
    conditional: bool | None = None,
    likelihood: str | None = None,
    prior: str | ArrayLike | None = None,
    network: str | None = None,
    latents: int | None = None,
    categories: int | None = None,
    estimator: str | None = None,
    beta: float | None = None,
    gamma: float | None = None,
    bound_samples: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    layers: int | None = None,
    loss: str | None = None,
    penalty: str | None = None,
    critic_steps: int | None = None,
    momentum: float | None = None,
    augment: bool | None = None,
    batch_norm: bool | None = None,
    clusters: int | None = None,
    classify: bool | None = None,
    encoder: Any = None,
    decoder: Any = None,
    evaluate: bool = True,
    nll_samples: int = 1000,
    nll_images: int | None = None,
    progress: bool = True,
) -> Run:
    """Learn a model of `images`, and measure it on images that it never trained on.

    `estimand train --help` describes the settings that are not listed here.

    Args:
        images: Anything that `load_images` reads, with its `labels`, `size` and `value_range`.
        model: "vae" (the default), "gan", "aae", or one of their variants.
        out: A new folder for the run, its checkpoints and its report. Without one nothing is
            written until `run.save`.
        minutes: The time for training, compilation included. By default 0.6 to 5, by the data.
        epochs: Passes over the training images, in place of `minutes`. Repeatable from `seed`.
        test: The images to evaluate on. By default the source's own, or else a tenth of it.
        factors: What each image was made from. They score the codes, and never train the model.
        resume: Go on with the run in `out`. Settings that are left out keep their stored values.
        prior: A name. For "aae", also draws of any prior, as an array of shape (n, latents).
        encoder: Your own Equinox module, from an image to its posterior's parameters.
        decoder: Your own Equinox module, from a code to an image.
        evaluate: Whether to measure the model and write the report. See `Run.evaluate` for
            `nll_samples` and `nll_images`.

    Raises:
        InputError: The images or settings are wrong, or `out` is taken.
        DivergedError: Training kept giving non-finite steps.
    """
    arguments = locals()
    own = Own(encoder, decoder, None if prior is None or isinstance(prior, str) else _draws(prior))
    asked = {field.name: arguments[field.name] for field in fields(Settings)}
    settings = Settings(**asked | ({} if own.prior is None else {"prior": None}))
    effort = Effort(nll_samples, nll_images)
    folder = None if out is None else Path(out).expanduser()
    # Of several processes, only the first touches the folder or shows progress.
    leads, progress = jax.process_index() == 0, progress and jax.process_index() == 0
    stored = from_leader(partial(_to_resume, folder, resume))
    if not stored:
        settings.with_model_defaults()  # Refuses a mismatch before the images are read.
    like = stored.preparation if stored else None
    reading = {"labels": labels, "size": size, "value_range": value_range, "like": like}
    settings, dataset = _split(read_unsplit(images, test, factors, **reading), settings, stored)
    if stored:
        check_same_run(stored, settings, dataset, size, own)
    manifest = stored or new_manifest(settings, dataset, own)
    recipe, started = manifest.recipe, time.monotonic()
    untrained = family_of(recipe.model).build(recipe, dataset.training_sample(1 << 24).pixels, own)
    fingerprints = dataset.record.fingerprint, recipe.classes and dataset.record.labels_fingerprint
    check_same_everywhere("images, labels or settings", (recipe, fingerprints))
    folder = folder if leads else None

    def claim() -> Run | None:
        """The finished run, if the folder holds one."""
        if folder:
            stack.enter_context(claimed(folder, resumed=bool(stored)))
        if folder and not stored:
            manifest.write(folder)
        finished = folder and (folder / WEIGHTS).exists()
        return load(folder, encoder=encoder, decoder=decoder) if folder and finished else None

    def judge() -> Results | None:
        if evaluate and not (folder and (folder / REPORT).exists() and run.results):
            run.results = run.evaluate(
                nll_samples=effort.nll_samples, nll_images=effort.nll_images, progress=progress
            )
            if folder:
                run.write_results(folder)
        return run.results

    with ExitStack() as stack:
        run = from_leader(claim) or _fit(untrained, manifest, dataset, folder, started, progress)
        run.results = from_leader(judge)
    return run


def _to_resume(folder: Path | None, resume: bool) -> Manifest | None:
    return Manifest.read(folder) if is_resumed(folder, resume) and folder else None


def _split(unsplit: Unsplit, asked: Settings, stored: Manifest | None) -> tuple[Settings, Dataset]:
    """A new run's labels may settle whether it learns classes, and its classes sway the split."""
    if stored:
        return asked, unsplit.split(stored.recipe.classes)
    settings = asked.for_labels(unsplit.labels)
    return settings, unsplit.split(unsplit.labels - {""} if settings.learns_classes else ())


def _draws(prior: ArrayLike) -> np.ndarray:
    return checked("prior's", prior, least=100).astype(np.float32)


def new_manifest(settings: Settings, dataset: Dataset, own: Own) -> Manifest:
    preparation, record = dataset.images.preparation, dataset.record
    family = family_of(settings.model)
    latents = family.own_latents(settings, preparation.shape, own)
    if latents and settings.latents not in (None, latents):
        raise InputError(
            f"latents is {settings.latents}, but the {own.given[0]} gives {latents}. Leave it out."
        )
    facts = Facts(
        preparation.shape,
        record.train_images,
        record.binary,
        dataset.training_labels,
        own.given,
        own.prior_fingerprint,
    )
    recipe = family.choose(replace(settings, latents=latents or settings.latents), facts)
    return Manifest(recipe, preparation, dataset.record_for(recipe), library_versions())


def _fit(
    model: LatentModel,
    manifest: Manifest,
    dataset: Dataset,
    folder: Path | None,
    started: float,
    progress: bool,
) -> Run:
    checkpoints = iter(files.CHECKPOINTS)

    def loop(title: str, learner: Learner, batches: Batches, budget: Budget) -> tuple[Any, History]:
        nonlocal started
        with progress_bar(title, progress) as update:
            outcome = run_loop(
                learner,
                batches,
                budget,
                checkpoint=folder / next(checkpoints) if folder else None,
                started=started,
                report=lambda history: update(history.progress, _remark(history)),
            )
        started = time.monotonic()
        return outcome

    recipe = manifest.recipe
    model, history = family_of(recipe.model).learn(model, recipe, dataset, loop)
    run = Run(model, manifest, history, hold_out(model, recipe, dataset), path=folder)

    def write() -> None:
        if folder:
            run.write_model(folder)
            for name in files.CHECKPOINTS:
                (folder / name).unlink(missing_ok=True)

    from_leader(write)
    return run


def _remark(history: History) -> str:
    if not history.points:
        return ""
    epoch, figures = history.points[-1]["epoch"], history.points[-1]["validation"]
    name = next(name for name in HEADLINES if name in figures)
    return f"epoch {epoch:.1f}, validation {HEADLINES[name].format(figures[name])}"
