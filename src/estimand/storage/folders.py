"""Folders of stored work: never overwritten, and written by one process."""

import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from estimand.errors import InputError
from estimand.storage.files import PARTIAL

PathLike = str | os.PathLike[str]
LOCK, MANIFEST, METRICS, REPORT = ".lock", "run.json", "metrics.json", "report.html"
POSTERIOR_MANIFEST = "posterior.json"
WEIGHTS = "weights.safetensors"  # Written once training is over, so it marks a finished run.


def is_vacant(folder: Path) -> bool:
    """Whether writing a new folder of work here would touch nothing."""
    if not folder.is_dir():
        return not folder.exists()
    return all(entry.name == LOCK or entry.suffix == PARTIAL for entry in folder.iterdir())


def check_vacant(folder: Path) -> None:
    if not is_vacant(folder):
        resume = ", or pass --resume to go on with it" if (folder / MANIFEST).exists() else ""
        raise InputError(
            f"{folder} already exists, and is never overwritten. Choose another folder{resume}."
        )


def check_finished(folder: Path) -> None:
    if not (folder / WEIGHTS).exists():
        raise InputError(
            f"{folder} has no {WEIGHTS}, so its training has not finished. If it was interrupted, "
            "repeat the command with --resume."
        )


def is_resumed(folder: Path | None, resume: bool) -> bool:
    """Whether there is stored work to go on with. If not, new work may be written to `folder`."""
    if folder is None:
        if resume:
            raise InputError("resume needs the folder of the run to go on with. Pass it as out.")
        return False
    # A run that was killed before it wrote anything resumes by starting.
    if resume and not is_vacant(folder):
        return True
    check_vacant(folder)
    return False


@contextmanager
def new_folder(folder: Path) -> Iterator[None]:
    check_vacant(folder)
    with sole_writer(folder):
        check_vacant(folder)  # Again, now that no other process can slip in.
        yield


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Hold `folder` against other processes. The system lets go if this one is killed."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / LOCK).acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"Another process is writing to {folder}. Wait for it, or choose another --out."
        ) from None
    with held:
        for leftover in folder.glob(f".*{PARTIAL}"):
            leftover.unlink()
        yield


def claimed(folder: Path, resumed: bool) -> AbstractContextManager[None]:
    """Hold `folder`, to go on with its work or else to begin there."""
    return sole_writer(folder) if resumed else new_folder(folder)


def plain_name(text: str) -> str:
    """A name that is safe for a folder."""
    return re.sub(r"[^\w-]+", "-", text)[:60]
