"""What the benchmarks share."""

import os
import platform
from importlib.metadata import version


def describe_machine(*packages):
    versions = ", ".join(f"{name} {version(name)}" for name in ("jax", *packages))
    print(
        f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}, {versions}\n"
    )


def row(*cells):
    """Print a row of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells):
    row(*cells)
    row(*["---"] * len(cells))
