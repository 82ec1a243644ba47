"""Where a command writes if it is not told, and how to go on with what it wrote."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def folder_name(source: str) -> str:
    from estimand.storage.folders import plain_name

    return plain_name(Path(source).resolve().name.partition(".")[0]) or "images"


def numbered_folder(source: str, latest: bool) -> Path:
    """The folder after the highest-numbered one for this source, or that one itself."""
    name = folder_name(source)
    suffixes = (folder.name.removeprefix(f"{name}-") for folder in Path("runs").glob(f"{name}-*"))
    last = max((int(suffix) for suffix in suffixes if suffix.isdecimal()), default=0)
    return Path("runs", f"{name}-{last if latest and last else last + 1}")


@contextmanager
def resumable(out: Path, flag: str = " --resume") -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt as interrupt:
        interrupt.add_note(f"To go on, repeat the command with --out {out}{flag}.")
        raise
