"""The files in a folder or a zip archive, listed and opened in the same way."""

import hashlib
import io
import os
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

from estimand.data.limits import MAX_ARCHIVE_BYTES, check_amount
from estimand.errors import InputError

UNPACKED_AT_ONCE = 1 << 28
ENCRYPTED, MARKED_UTF8 = 0x1, 0x800


@dataclass(frozen=True, slots=True)
class File:
    name: str  # Relative to the source, with forward slashes.
    open: Callable[[], AbstractContextManager[IO[bytes]]]

    @classmethod
    def at(cls, path: Path, prefix: str = "") -> "File":
        return cls(as_text(prefix + path.name), lambda: path.open("rb"))

    def digest(self) -> int:
        """64 bits of a hash of the file's bytes."""
        hashed = hashlib.sha256()
        with self.open() as stream:
            while piece := stream.read(1 << 20):
                hashed.update(piece)
        return int.from_bytes(hashed.digest()[:8])

    @property
    def suffix(self) -> str:
        return "." + self.name.rpartition(".")[2].lower()


def as_text(name: str) -> str:
    """Escape the bytes of a file name that are not text: they could be neither shown nor stored."""
    return os.fsencode(name).decode(errors="backslashreplace")


@contextmanager
def list_files(path: Path) -> Iterator[list[File]]:
    """The visible files under `path`, in natural order: 2.png comes before 10.png."""
    if path.is_dir():
        yield _ordered(list(_walk(path, "", frozenset())))
    elif path.suffix.lower() in (".zip", ".npz"):
        with _open_archive(path, str(path)) as archive:
            yield _ordered(list(_members(archive)))
    else:
        yield [File.at(path)]


def files_within(packed: File) -> list[File]:
    """The members of an archive among the files. It is open only while one of them is."""

    @contextmanager
    def opened(name: str) -> Iterator[IO[bytes]]:
        with packed.open() as stream, _open_archive(stream, packed.name) as archive:
            file = next(file for file in _members(archive) if file.name == name)
            with file.open() as member:
                yield member

    with packed.open() as stream, _open_archive(stream, packed.name) as archive:
        names = [file.name for file in _members(archive)]
    return [File(f"{packed.name}/{name}", partial(opened, name)) for name in names]


def _ordered(files: list[File]) -> list[File]:
    def padded(file: File) -> tuple[str, str]:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(24), file.name), file.name

    return sorted(files, key=padded)


def _hidden(part: str) -> bool:
    return part in ("__MACOSX", "@eaDir") or (part.startswith(".") and part not in (".", ".."))


def _walk(folder: Path, prefix: str, above: frozenset[Path]) -> Iterator[File]:
    real = folder.resolve()
    if real in above:  # A link that leads in a circle.
        return
    with os.scandir(folder) as scan:
        entries = [entry for entry in scan if not _hidden(entry.name)]
    for entry in entries:
        if entry.is_dir():
            yield from _walk(Path(entry), f"{prefix}{entry.name}/", above | {real})
        elif entry.is_file() or (entry.is_symlink() and not Path(entry).exists()):
            yield File.at(Path(entry), prefix)


def _open_archive(source: Path | IO[bytes], name: str) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(source)
    except (zipfile.BadZipFile, NotImplementedError, UnicodeDecodeError) as error:
        raise InputError(
            f"{name} is not a whole {Path(name).suffix} archive ({error}). "
            "Copy or download it again."
        ) from error


def _members(archive: zipfile.ZipFile) -> Iterator[File]:
    members = [member for member in archive.infolist() if not member.is_dir()]
    size = sum(member.file_size for member in members)
    check_amount(f"Unpacked, {archive.filename}", len(members), size, MAX_ARCHIVE_BYTES)
    for member in members:
        name = member.filename
        if not (name.isascii() or member.flag_bits & MARKED_UTF8):  # As macOS writes its names.
            from bs4 import UnicodeDammit  # Slow to import.

            name = UnicodeDammit(name.encode("cp437"), ["utf-8", "cp437"]).unicode_markup or name
        name = name.replace("\\", "/").removeprefix("./")
        if any(map(_hidden, name.split("/"))):
            continue
        if member.flag_bits & ENCRYPTED:
            raise InputError(
                f"{archive.filename} needs a password. Unpack it, and give the folder."
            )
        yield File(name, partial(_open_member, archive, member))


def _open_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> IO[bytes]:
    # A TIFF is read back and forth, and each step back in a zip stream unpacks it again.
    if member.filename.lower().endswith((".tif", ".tiff")) and member.file_size < UNPACKED_AT_ONCE:
        return io.BytesIO(archive.read(member))
    return archive.open(member)
