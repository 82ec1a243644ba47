"""Arrays that were saved a batch to a file, as batch_0.npy, batch_1.npy and so on."""

import math
import re
from collections.abc import Sequence

from estimand.data.folders import words_of
from estimand.data.limits import MAX_ARCHIVE_BYTES, check_amount
from estimand.data.stacks import Stack

NUMBERED = re.compile(r"(.*?)(\d+)(\D*\.np[yz](?:/.*)?)", re.IGNORECASE)
# Such files come from different models.
MOMENTS = {"epoch", "ep", "step", "iter", "iteration", "checkpoint", "ckpt"}


def join_shards(stacks: Sequence[Stack]) -> tuple[list[Stack], list[str]]:
    """Each series of files, numbered from 0 or 1 without a gap, as one stack. And notes on that."""
    by_pattern: dict[tuple[str, ...], dict[Stack, int]] = {}
    for stack in stacks:
        if (match := NUMBERED.fullmatch(stack.name)) and not _names_a_moment(match[1]):
            by_pattern.setdefault((match[1], match[3]), {})[stack] = int(match[2])
    series = {"*".join(key): list(own) for key, own in by_pattern.items() if _is_series(own)}
    batches = [parts for parts in series.values() if _holds_many_images(parts[0].shape)]
    replaced: dict[Stack, Stack] = {}
    for name, parts in series.items():
        if any(_lengths(parts) == _lengths(images) for images in batches):  # Their labels too.
            replaced |= dict.fromkeys(parts, _joined(name, parts))
    notes = [f"Joined {len(own):,} arrays, {own[0].name} to {own[-1].name}." for own in batches]
    return list(dict.fromkeys(replaced.get(stack, stack) for stack in stacks)), notes


def _names_a_moment(before: str) -> bool:
    return bool(words_of(re.split(r"[\W_]+", before.rstrip("-_. "))[-1]) & MOMENTS)


def _is_series(numbered: dict[Stack, int]) -> bool:
    first, *rest = numbers = list(numbered.values())
    unbroken = first < 2 and numbers == list(range(first, first + len(numbers)))
    kinds = {(part.shape[1:], part.dtype) for part in numbered}
    return bool(rest) and unbroken and len(kinds) == 1 and all(part.shape for part in numbered)


def _holds_many_images(shape: tuple[int, ...]) -> bool:
    """Not a single image, whose rows or channels would be taken for images."""
    return len(shape) == 4 or (len(shape) == 3 and min(shape[0], shape[2]) > 4)


def _lengths(parts: Sequence[Stack]) -> list[int]:
    return [part.shape[0] for part in parts]


def _joined(name: str, parts: Sequence[Stack]) -> Stack:
    shape, dtype = (sum(_lengths(parts)), *parts[0].shape[1:]), parts[0].dtype
    check_amount(name, shape[0], math.prod(shape) * dtype.itemsize, MAX_ARCHIVE_BYTES)
    return Stack(name, shape, dtype, lambda: (block for part in parts for block in part.blocks()))
