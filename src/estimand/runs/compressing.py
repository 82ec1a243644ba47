"""A run as a lossless compressor: what it can take, and the files that it writes and reads."""

from dataclasses import asdict
from pathlib import Path

import numpy as np

from estimand.compression import bits_back
from estimand.compression.container import FORMAT_VERSION, Container, checksum, fingerprint
from estimand.compression.rivals import UNIT, rival_figures
from estimand.compression.tables import Tables
from estimand.data import Images, ImageSource, Preparation
from estimand.data.limits import allocate
from estimand.data.lossless import Form, read_losslessly
from estimand.data.writing import check_new_file, check_output, write_array, write_named_images
from estimand.errors import InputError, LossyError
from estimand.estimate import Estimate, Results
from estimand.models.latent import LatentModel
from estimand.runs.recipe import Recipe
from estimand.runs.settings import DISCRETE
from estimand.runs.vae.recipe import VaeRecipe
from estimand.storage import write_atomically
from estimand.storage.files import must_be_whole
from estimand.storage.trees import named_arrays
from estimand.training.progress import progress_bar

COMPARED_VALUES = 1 << 19


def why_not(recipe: Recipe) -> str | None:
    """What keeps a run from compressing, if anything does."""
    if not isinstance(recipe, VaeRecipe):
        return f"{recipe.model} gives no probability to an image"
    if recipe.model in DISCRETE or recipe.layers:
        return f"{recipe.model} has no single Gaussian code"
    if recipe.custom:
        return "your own networks have no exact arithmetic"
    return "its likelihood is gaussian" if recipe.likelihood == "gaussian" else None


def compress(
    model: LatentModel,
    recipe: Recipe,
    preparation: Preparation,
    source: ImageSource,
    out: Path,
    value_range: tuple[float, float] | None,
    overwrite: bool,
    progress: bool,
) -> Results:
    check_new_file(out, overwrite)
    tables = _tables(model, recipe)
    images, form = read_losslessly(source, preparation, value_range)
    if tables.levels == 2 and not images.binary:
        raise LossyError(
            "Binarising",
            "the images have more than two shades, and the model knows only black and white",
            "Train with --likelihood logistic, or threshold the images yourself.",
        )
    packed = _pack(model, tables, images, form, progress)
    content = packed.to_bytes()
    with write_atomically(out) as file:
        file.write(content)
    few = _few(images).pixels
    figures = {
        "bits_per_dim": Estimate(8 * len(content) / images.pixels.size, None, UNIT),
        **rival_figures(few, images.binary),
        "bytes": Estimate(len(content)),
        "count": Estimate(len(images), unit="images"),
    }
    notes = []
    if any(Path(name).suffix.lower() in (".jpg", ".jpeg") for name in images.names):
        notes.append("Of a JPEG file the decoded pixels are kept, and it comes back as a PNG file.")
    facts = {"format_version": FORMAT_VERSION, "compared_images": len(few)}
    return Results(figures, facts | {"model": packed.fingerprint.hex()}, notes)


def decompress(
    model: LatentModel,
    recipe: Recipe,
    path: Path,
    out: Path | None,
    overwrite: bool,
    progress: bool,
) -> Images:
    if out is not None and out.is_dir() and any(out.iterdir()):
        raise InputError(f"{out} is not empty, and is never overwritten. Choose a new folder.")
    if out is not None:
        check_output(out, overwrite, (".npy", ""))
    stored = Container.read(path)
    if stored.fingerprint != (own := fingerprint(named_arrays(model))):
        raise InputError(
            f"{path} was compressed with another model ({stored.fingerprint.hex()[:12]}; this run "
            f"is {own.hex()[:12]}). Only the run that wrote it can open it."
        )
    tables, pixels = _tables(model, recipe), allocate((stored.images, *model.shape))
    with must_be_whole(path), progress_bar("Decompressing", progress) as advance:
        form, names = Form(**stored.record["form"]), stored.record["names"]
        bits_back.decode(tables, stored.words, pixels, advance)
    if checksum(pixels) != stored.checksum:
        raise InputError(
            f"{path} is damaged: its pixels fail their checksum. Restore it from a copy."
        )
    images = Images(pixels, names or _positions(len(pixels)), Preparation(*model.shape))
    if out is not None and out.suffix.lower() == ".npy" and not out.is_dir():
        write_array(out, form.restore(pixels))
    elif out is not None:
        write_named_images(out, form.for_pictures().restore(pixels), images.names)
    return images


def compression_figures(model: LatentModel, recipe: Recipe, images: Images) -> Results:
    """The size of a real file of a few of the images, without their names, beside the rivals'."""
    if why_not(recipe) or (model.likelihood.levels == 2 and not images.binary):
        return Results({})
    pixels = _few(images).pixels
    few = Images(pixels, _positions(len(pixels)), images.preparation)
    packed = _pack(model, _tables(model, recipe), few, Form("uint8", "hwc", model.shape[2]), False)
    own = {
        "compressed_bits_per_dim": Estimate(8 * len(packed.to_bytes()) / pixels.size, None, UNIT)
    }
    return Results(own | rival_figures(pixels, images.binary), {"compressed_images": len(pixels)})


def _tables(model: LatentModel, recipe: Recipe) -> Tables:
    if reason := why_not(recipe):
        raise InputError(f"This run cannot compress: {reason}. Train one with default settings.")
    return Tables(model, recipe.latents)


def _pack(
    model: LatentModel, tables: Tables, images: Images, form: Form, progress: bool
) -> Container:
    with progress_bar("Compressing", progress) as advance:
        words = bits_back.encode(tables, images.pixels, advance)
    names = list(images.names)
    record = {"names": None if names == _positions(len(names)) else names, "form": asdict(form)}
    own = fingerprint(named_arrays(model))
    return Container(own, checksum(images.pixels), len(images), record, words)


def _few(images: Images) -> Images:
    count = max(4, COMPARED_VALUES // images.pixels[0].size)
    return images[np.sort(np.random.default_rng(0).permutation(len(images))[:count])]


def _positions(count: int) -> list[str]:
    return list(map(str, range(count)))
