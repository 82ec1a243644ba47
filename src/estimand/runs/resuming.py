"""Whether a call to `train` may go on with a stored run."""

from estimand.errors import InputError
from estimand.runs.dataset import Dataset
from estimand.runs.families import family_of
from estimand.runs.family import Own
from estimand.runs.folder import Manifest
from estimand.runs.settings import Settings


def check_same_run(
    stored: Manifest,
    settings: Settings,
    dataset: Dataset,
    size: int | tuple[int, int] | None,
    own: Own,
) -> None:
    height, width, _ = stored.preparation.shape
    if size is not None and (height, width) not in (size, (size, size)):
        raise InputError(
            f"The run began at {height}x{width} pixels, and cannot go on at {size}. "
            "Leave the size out, or start a new run."
        )
    if dataset.record.fingerprint != stored.data.fingerprint:
        labels = ", labels" * bool(stored.recipe.classes)  # Those of a rare class sway the split.
        raise InputError(
            f"The run began on other images ({stored.data.train_images:,} for training, from "
            f"{stored.data.name}). Resume with the same images{labels} and --test, or start a "
            "new run."
        )
    if (
        stored.recipe.classes
        and dataset.record.labels_fingerprint != stored.data.labels_fingerprint
    ):
        raise InputError("The run began with other labels. Resume with those, or start a new run.")
    for name, value in settings.given().items():
        if name == "batch_size":
            value = min(value, stored.data.train_images)
        if value != (was := getattr(stored.recipe, name, None)):
            began = f"without {name}" if was is None else f"with {name} {was}"
            raise InputError(
                f"The run began {began}, and cannot go on with {value}. "
                "Leave the setting out, or start a new run."
            )
    family_of(stored.recipe.model).check_resumed(stored.recipe, own)
