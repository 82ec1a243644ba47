"""Whether a call to `train` starts a run or goes on with one, and whether it may."""

from pathlib import Path

from estimand.errors import InputError
from estimand.runs.dataset import Dataset
from estimand.runs.folder import Manifest
from estimand.runs.run import check_vacant
from estimand.runs.settings import Settings
from estimand.storage.folders import is_vacant


def run_to_resume(folder: Path | None, resume: bool) -> Manifest | None:
    """The stored run to go on with, or None if a new one may be written to `folder`."""
    if folder is None:
        if resume:
            raise InputError("resume needs the folder of the run to go on with. Pass it as out.")
        return None
    # A run that was killed before it wrote anything resumes by starting.
    if resume and not is_vacant(folder):
        return Manifest.read(folder)
    check_vacant(folder)
    return None


def check_same_run(
    stored: Manifest, settings: Settings, dataset: Dataset, size: int | tuple[int, int] | None
) -> None:
    height, width, _ = stored.preparation.shape
    if size is not None and (height, width) not in (size, (size, size)):
        raise InputError(
            f"The run began at {height}x{width} pixels, and cannot go on at {size}. "
            "Leave the size out, or start a new run."
        )
    if dataset.record.fingerprint != stored.data.fingerprint:
        raise InputError(
            f"The run began on other images ({stored.data.train_images:,} for training, from "
            f"{stored.data.name}). Resume with the same images and --test, or start a new run."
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
