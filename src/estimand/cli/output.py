"""Figures go to stdout. Everything else goes to stderr."""

import ctypes
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from estimand.estimate import Results

SHOWN_CLASSES = 3
BESIDE = {"real against real": "{}_floor", "pixels": "pixel_{}", "PCA": "pca_{}"}


def printable(text: str) -> str:
    """A file name may hold control characters, which a terminal would obey."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def say(message: str) -> None:
    print(printable(message), file=sys.stderr)


@contextmanager
def stdout_kept_clean() -> Iterator[None]:
    """What an environment prints, even from C as MuJoCo does, goes to stderr."""
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        ctypes.CDLL("msvcrt" if os.name == "nt" else None).fflush(None)
        os.dup2(kept, 1)
        os.close(kept)


def check_report(report: Path | None, overwrite: bool) -> None:
    from estimand.data.writing import check_output

    if report is not None:
        check_output(report, overwrite, (".html",))


def show(results: "Results", as_json: bool) -> None:
    for warning in results.warnings:
        say(f"Warning: {warning}")
    if as_json:
        print(json.dumps(results.to_json(), allow_nan=False))
        return
    rows = _rows(results)
    names, values = (max(len(row[column]) for row in rows) for column in (0, 1))
    for name, value, remark in rows:
        print(f"{name:{names}}  {value:{values}}  {remark}".rstrip(), flush=True)


def _rows(results: "Results") -> list[tuple[str, str, str]]:
    """Floors and baselines go beside their figure. Only the least covered few classes are shown."""
    from estimand.estimate import parts_of

    rows = []
    for name, figure in results.items():
        if "[" in name or name.endswith("_floor") or name.startswith(("pixel_", "pca_")):
            continue
        others = {title: results.get(form.format(name)) for title, form in BESIDE.items()}
        beside = ", ".join(f"{title}: {other.digits}" for title, other in others.items() if other)
        rows.append((name, str(figure), beside))
        parts, remark = list(parts_of(results, name).items()), ""
        if name == "coverage":
            remark = f"the lowest of {len(parts):,} classes"
            parts = sorted(parts, key=lambda part: part[1].value)[:SHOWN_CLASSES]
        for at, (label, part) in enumerate(parts):
            shown = printable(" ".join(label.split()))[:60]
            rows.append((f"{name}[{shown}]", str(part), remark * (at == 0)))
    return rows
