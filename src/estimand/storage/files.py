"""Files that are either whole or absent, whenever the process dies."""

import csv
import io
import json
import lzma
import os
import secrets
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from estimand.errors import InputError

PARTIAL = ".partial"


@contextmanager
def write_atomically(path: Path) -> Iterator[IO[bytes]]:
    """A file to write, which takes the place of `path` only once it is whole and on the disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{secrets.token_hex(8)}{PARTIAL}")
    try:
        with partial.open("xb") as file:
            yield file
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        if error.filename in (None, str(partial)) and error.errno:
            error.filename = str(path)  # A failed write names no file, or only the temporary one.
        raise
    finally:
        partial.unlink(missing_ok=True)


def report_path(report: str | os.PathLike[str] | None) -> Path | None:
    """Where a report is to go. Call it before the work, which a late refusal would waste."""
    path = None if report is None else Path(report).expanduser()
    if path and path.is_dir():
        raise InputError(f"The report must be a file, such as report.html; {report} is a folder.")
    return path


def write_json(path: Path, record: Any) -> None:
    with write_atomically(path) as file:
        file.write(json.dumps(record, indent=2, allow_nan=False).encode() + b"\n")


def write_csv(path: Path, header: Iterable[str], rows: Iterable[Iterable[Any]]) -> None:
    with write_atomically(path) as file, io.TextIOWrapper(file, "utf-8", newline="") as stream:
        csv.writer(stream).writerows(chain([header], rows))


def read_json(path: Path) -> Any:
    with must_be_whole(path):
        return json.loads(path.read_bytes())


def write_arrays(path: Path, arrays: Mapping[str, Any], record: Any = None) -> None:
    """Named arrays, and a JSON record that must never be out of step with them."""
    # safetensors writes the buffer as it lies, which would scramble a transposed array.
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    with write_atomically(path) as file:
        file.write(safetensors.numpy.save(contiguous, {"record": json.dumps(record)}))


def read_arrays(path: Path) -> tuple[dict[str, np.ndarray], Any]:
    with must_be_whole(path), safe_open(path, "numpy") as file:
        arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        return arrays, json.loads(file.metadata()["record"])


@contextmanager
def must_be_whole(path: Path) -> Iterator[None]:
    """Blame `path` if what is read from it is absent, or is not of the expected form."""
    try:
        yield
    except (
        FileNotFoundError,
        SafetensorError,
        lzma.LZMAError,
        ValueError,
        KeyError,
        TypeError,
        AttributeError,
    ) as error:
        raise InputError(
            f"{path} is missing or damaged ({type(error).__name__}: {error}). "
            "Restore it from a copy."
        ) from error
