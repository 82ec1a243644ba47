"""Folders of stored work: never overwritten, written by one process, and versioned."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from estimand.errors import InputError
from estimand.estimate import Results
from estimand.storage.files import PARTIAL, must_be_whole, read_json, write_json

PathLike = str | os.PathLike[str]
LOCK, MANIFEST, METRICS, REPORT = ".lock", "run.json", "metrics.json", "report.html"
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


def plain_name(text: str) -> str:
    """A name that is safe for a folder."""
    return re.sub(r"[^\w-]+", "-", text)[:60]


def library_versions() -> dict[str, str]:
    return {
        name: version(name) for name in ("estimand", "jax", "equinox", "optax", "numpy", "pillow")
    }


def kind_of(folder: Path) -> str:
    """The format that a folder claims, or else nothing."""
    if (folder / "posterior.json").exists():
        return "estimand posterior"
    record = read_json(folder / MANIFEST) if (folder / MANIFEST).is_file() else None
    return str(record.get("format")) if isinstance(record, dict) else ""


def write_manifest(path: Path, kind: str, format_version: int, record: dict[str, Any]) -> None:
    heading = {"format": kind, "format_version": format_version, "versions": library_versions()}
    write_json(path, heading | record)


def keep_to_plan(path: Path, kind: str, format_version: int, plan: dict[str, Any]) -> None:
    """Write the manifest of new work, or refuse to go on with work that was planned otherwise."""
    if not path.exists():
        check_vacant(path.parent)
        write_manifest(path, kind, format_version, plan)
    stored = read_manifest(path, kind, format_version)
    for name, value in json.loads(json.dumps(plan)).items():
        for where, was, now in _differences(name, stored.get(name), value):
            raise InputError(
                f"{path.parent} began with {where} {was!s:.200}, and cannot go on with "
                f"{now!s:.200}. Repeat the first command, or choose another --out."
            )


def _differences(where: str, was: Any, now: Any) -> Iterator[tuple[str, Any, Any]]:
    if not (isinstance(was, dict) and isinstance(now, dict)):
        yield from [(where, was, now)] * (was != now)
    elif list(was) != list(now):
        yield where, ", ".join(was), ", ".join(now)
    else:
        for name in was:
            yield from _differences(f"{where}.{name}", was[name], now[name])


def write_results(folder: Path, results: Results) -> None:
    write_json(folder / METRICS, results.to_json())


def read_results(folder: Path) -> Results | None:
    if not (path := folder / METRICS).exists():
        return None
    record = read_json(path)
    with must_be_whole(path):
        return Results.from_json(record)


def read_manifest(path: Path, kind: str, newest_version: int) -> dict[str, Any]:
    """The JSON file that says what a folder is, if this release can read that."""
    if not path.is_file():
        raise InputError(f"{path.parent} is not an {kind}: it has no {path.name}. Check the path.")
    record = read_json(path)
    number = record.get("format_version") if isinstance(record, dict) else None
    if not isinstance(number, int) or record.get("format") != kind:
        other = f", but an {record.get('format')!s:.40}" if isinstance(number, int) else ""
        raise InputError(
            f"{path} does not describe an {kind}{other}. Check the path and the command."
        )
    if not 1 <= number <= newest_version:
        raise InputError(
            f"{path.parent} has format version {number}, and this estimand reads up to "
            f"{newest_version}. Upgrade estimand to open it."
        )
    return record
