"""Figures go to stdout. Everything else goes to stderr."""

import json
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from estimand.estimate import Results


def printable(text: str) -> str:
    """A file name may hold control characters, which a terminal would obey."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def say(message: str) -> None:
    print(printable(message), file=sys.stderr)


def show(results: "Results", as_json: bool) -> None:
    for warning in results.warnings:
        say(f"Warning: {warning}")
    if as_json:
        print(json.dumps(results.to_json(), allow_nan=False))
        return
    width = max(map(len, results))
    for name, figure in results.items():
        print(f"{name:{width}}  {figure}")
