"""The JSON files that say what a folder holds, how it was made, and what was measured."""

import json
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

from estimand.errors import InputError
from estimand.estimate import Results
from estimand.storage.files import must_be_whole, read_json, write_json
from estimand.storage.folders import MANIFEST, METRICS, POSTERIOR_MANIFEST, check_vacant


def library_versions() -> dict[str, str]:
    return {
        name: version(name) for name in ("estimand", "jax", "equinox", "optax", "numpy", "pillow")
    }


def kind_of(folder: Path) -> str:
    """The format that a folder claims, or else nothing."""
    if (folder / POSTERIOR_MANIFEST).exists():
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
