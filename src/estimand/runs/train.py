"""`train`: images in, a trained and evaluated run out."""

import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import equinox as eqx
import jax

from estimand.data import ImageSource
from estimand.data.load import LabelSource
from estimand.errors import InputError
from estimand.models.vae import VAE
from estimand.networks.custom import CustomEncoder
from estimand.runs import folder as files
from estimand.runs.building import build_vae, custom_parts, posterior_family
from estimand.runs.dataset import Dataset, gather
from estimand.runs.folder import Manifest, library_versions
from estimand.runs.held_out import hold_out
from estimand.runs.learning import vae_learner
from estimand.runs.recipe import choose_recipe
from estimand.runs.resuming import check_same_run, run_to_resume
from estimand.runs.run import PathLike, Run, check_vacant, load
from estimand.runs.settings import Effort, Settings
from estimand.storage.folders import sole_writer
from estimand.training.batches import Batches
from estimand.training.history import History
from estimand.training.loop import run_loop
from estimand.training.progress import progress_bar


def train(
    images: ImageSource,
    model: str | None = None,
    *,
    out: PathLike | None = None,
    minutes: float | None = None,
    epochs: float | None = None,
    test: ImageSource | None = None,
    labels: LabelSource | None = None,
    size: int | tuple[int, int] | None = None,
    value_range: tuple[float, float] | None = None,
    seed: int | None = None,
    resume: bool = False,
    likelihood: str | None = None,
    prior: str | None = None,
    network: str | None = None,
    latents: int | None = None,
    categories: int | None = None,
    estimator: str | None = None,
    beta: float | None = None,
    bound_samples: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    encoder: Any = None,
    decoder: Any = None,
    evaluate: bool = True,
    nll_samples: int = 1000,
    nll_images: int | None = None,
    progress: bool = True,
) -> Run:
    """Learn a model of `images`, and measure it on images that it never trained on.

    Args:
        images: Anything that `load_images` reads, with its `labels`, `size` and `value_range`.
        model: "vae" (the default), "iwae", "beta-vae", "bernoulli-vae" or "categorical-vae".
        out: A new folder for the run, its checkpoints and its report. Without one nothing is
            written until `run.save`.
        minutes: The time for training, compilation included. By default 0.6 to 5, by the data.
        epochs: Passes over the training images, in place of `minutes`. Repeatable from `seed`.
        test: The images to evaluate on. By default the source's own, or else a tenth of it.
        resume: Go on with the run in `out`. Settings that are left out keep their stored values.
        likelihood: "bernoulli" (the default for binary images), "logistic" or "gaussian".
        prior: "mixture" (the default); "normal" for continuous codes; "uniform" for discrete.
        network: "dense" (the default for small grey images) or "conv".
        categories: How many values each latent of "categorical-vae" can take.
        estimator: How the gradient gets past a discrete code, by name. Unbiased by default.
        beta: The weight of the rate in the objective.
        bound_samples: Draws of the code for each image. More than one gives the IWAE bound.
        encoder: Your own Equinox module, from an image to its posterior's parameters.
        decoder: Your own Equinox module, from a code to an image.
        evaluate: Whether to measure the model and write the report. See `Run.evaluate` for
            `nll_samples` and `nll_images`.

    Raises:
        InputError: The images or settings are wrong, or `out` is taken.
        DivergedError: Training kept giving non-finite steps.
    """
    settings = Settings(
        model=model,
        minutes=minutes,
        epochs=epochs,
        seed=seed,
        likelihood=likelihood,
        prior=prior,
        network=network,
        latents=latents,
        categories=categories,
        estimator=estimator,
        beta=beta,
        bound_samples=bound_samples,
        batch_size=batch_size,
        learning_rate=learning_rate,
    )
    effort = Effort(nll_samples, nll_images)
    folder = None if out is None else Path(out).expanduser()
    stored = run_to_resume(folder, resume)
    if not stored:
        settings.with_model_defaults()  # Refuses a mismatch before the images are read.
    like = stored.preparation if stored else None
    dataset = gather(images, test, labels=labels, size=size, value_range=value_range, like=like)
    if stored:
        check_same_run(stored, settings, dataset, size)
    manifest = stored or _new_manifest(settings, dataset, encoder, decoder)

    started = time.monotonic()
    vae = build_vae(manifest.recipe, dataset.training_sample(1 << 24).pixels, encoder, decoder)
    with ExitStack() as stack:
        if folder:
            stack.enter_context(sole_writer(folder))
        if folder and not stored:
            check_vacant(folder)  # Again, now that no other process can slip in.
            manifest.write(folder)
        if folder and (folder / files.WEIGHTS).exists():
            run = load(folder, encoder=encoder, decoder=decoder)
        else:
            run = _fit(vae, manifest, dataset, folder, started, progress)
        if evaluate and not (folder and (folder / files.REPORT).exists() and run.results):
            run.results = run.evaluate(
                nll_samples=effort.nll_samples, nll_images=effort.nll_images, progress=progress
            )
            if folder:
                run.write_results(folder)
    return run


def _new_manifest(settings: Settings, dataset: Dataset, encoder: Any, decoder: Any) -> Manifest:
    preparation, record = dataset.images.preparation, dataset.record
    if encoder is not None:
        family = posterior_family(settings.model, settings.with_model_defaults().categories)
        latents = CustomEncoder(encoder).count_latents(preparation.shape, family.outputs)
        if settings.latents not in (None, latents):
            raise InputError(
                f"latents is {settings.latents}, but the encoder gives {latents}. Leave it out."
            )
        settings = replace(settings, latents=latents)
    custom = custom_parts(encoder, decoder)
    recipe = choose_recipe(settings, preparation.shape, record.train_images, record.binary, custom)
    return Manifest(recipe, preparation, record, library_versions())


def _fit(
    vae: VAE,
    manifest: Manifest,
    dataset: Dataset,
    folder: Path | None,
    started: float,
    progress: bool,
) -> Run:
    recipe, pixels = manifest.recipe, dataset.images.pixels
    with progress_bar("Training", progress) as update:
        weights, history = run_loop(
            vae_learner(vae, recipe, dataset.validation),
            Batches(pixels, dataset.train_rows, recipe.batch_size, recipe.seed),
            recipe.budget,
            checkpoint=folder / files.CHECKPOINT if folder else None,
            started=started,
            report=lambda history: update(history.progress, _remark(history)),
        )
    vae = eqx.combine(jax.device_put(weights), vae)
    held_out = hold_out(vae, dataset)
    run = Run(vae, manifest, history, held_out, path=folder)
    if folder:
        run.write_model(folder)
        (folder / files.CHECKPOINT).unlink()
    return run


def _remark(history: History) -> str:
    if not history.points:
        return ""
    point = history.points[-1]
    loss = point["validation"]["negative_elbo"]
    return f"epoch {point['epoch']:.1f}, validation negative ELBO {loss:,.1f}"
