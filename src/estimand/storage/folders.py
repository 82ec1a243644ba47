"""Folders of stored work: never overwritten, written by one process, and versioned."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from estimand.errors import InputError
from estimand.storage.files import PARTIAL, read_json

LOCK = ".lock"


def is_vacant(folder: Path) -> bool:
    """Whether writing a new folder of work here would touch nothing."""
    if not folder.is_dir():
        return not folder.exists()
    return all(entry.name == LOCK or entry.suffix == PARTIAL for entry in folder.iterdir())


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


def read_manifest(path: Path, kind: str, newest_version: int) -> dict[str, Any]:
    """The JSON file that says what a folder is, if this release can read that."""
    if not path.is_file():
        raise InputError(f"{path.parent} is not an {kind}: it has no {path.name}. Check the path.")
    record = read_json(path)
    version = record.get("format_version") if isinstance(record, dict) else None
    if not isinstance(version, int) or record.get("format") != kind:
        raise InputError(f"{path} does not describe an {kind}. Check the path.")
    if not 1 <= version <= newest_version:
        raise InputError(
            f"{path.parent} has format version {version}, and this estimand reads up to "
            f"{newest_version}. Upgrade estimand to open it."
        )
    return record
