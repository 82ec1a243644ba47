"""Arrays that were saved a batch to a file, as batch_0.npy, batch_1.npy and so on."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from estimand.data.limits import MAX_ARCHIVE_BYTES, check_amount
from estimand.data.stacks import Stack

RULE = "Batches are joined if numbered from 0 or 1 without a gap, and not by epoch or step."
NAME = re.compile(r"(.*/|)([^/]*)(\.npz/.*)|(.*/|)([^/]*)(\.npy)", re.IGNORECASE)
# Files that are numbered by one of these come from different models.
MOMENT = r"(?i:ep|epoch|it|iter|iteration|step|ckpt|checkpoint)s?"
BEFORE, AFTER = rf"(\b|_|(?=[A-Z])){MOMENT}[\W_]*$", rf"[\W_]*{MOMENT}[\W_]*"


class _Series(NamedTuple):
    """Arrays whose names differ only in the numbers of their files."""

    words: tuple[str, ...]  # The text before, between and after the numbers.
    numbers: list[tuple[int, ...]]
    parts: list[Stack]

    @property
    def is_whole(self) -> bool:
        places = map(set, zip(*self.numbers, strict=True))
        varying = {at: own for at, own in enumerate(places) if len(own) > 1}
        unbroken = all(min(own) < 2 and max(own) - min(own) < len(own) for own in varying.values())
        full = math.prod(map(len, varying.values())) == len(self.parts) > 1
        return unbroken and full and not any(map(self._counts_moments, varying))

    def _counts_moments(self, at: int) -> bool:
        last = at == len(self.words) - 2
        after = last and re.fullmatch(rf"{AFTER}\.(?i:np[yz]).*", self.words[-1])
        return bool(after or re.search(BEFORE, self.words[at]))

    @property
    def is_alike(self) -> bool:
        kinds = {"f" if part.dtype.kind in "biu" else part.dtype.kind for part in self.parts}
        same = len({(len(part.shape), part.shape[1:]) for part in self.parts}) == 1
        return same and bool(self.parts[0].shape) and kinds in ({"f"}, {"U"}, {"S"})

    @property
    def holds_batches(self) -> bool:
        """Not single images, whose rows or channels would then be taken for images."""
        if len(shape := self.parts[0].shape) != 3:
            return len(shape) == 4
        return min(shape[0], shape[2]) > 4 and not shape[0] == shape[1] != shape[2]

    @property
    def layout(self) -> tuple[list[tuple[int, ...]], list[int]]:
        return self.numbers, [part.shape[0] for part in self.parts]

    def joined(self) -> Stack:
        name, parts = "*".join(self.words), [part for part in self.parts if part.shape[0]]
        shape = (sum(self.layout[1]), *self.parts[0].shape[1:])
        dtype = np.result_type(*{part.dtype for part in self.parts})
        check_amount(name, shape[0], math.prod(shape) * dtype.itemsize, MAX_ARCHIVE_BYTES)
        return Stack(
            name, shape, dtype, lambda: (x for part in parts for x in part.blocks()), parts=parts
        )


def join_shards(stacks: Sequence[Stack]) -> list[Stack]:
    """With each series of batches as one stack, and likewise the labels that go with one."""
    found: dict[tuple[str, ...], _Series] = {}
    for stack in stacks:
        if match := NAME.fullmatch(stack.name):
            folder, stem, rest = (part for part in match.groups() if part is not None)
            words = re.split(r"\d+", stem)
            words[0] = folder + words[0]
            words[-1] += rest
            series = found.setdefault(tuple(words), _Series(tuple(words), [], []))
            series.numbers.append(tuple(map(int, re.findall(r"\d+", stem))))
            series.parts.append(stack)
    whole = [series for series in found.values() if series.is_whole and series.is_alike]
    layouts = [series.layout for series in whole if series.holds_batches]
    joined: dict[Stack, Stack] = {}
    for series in whole:
        if series.layout in layouts:
            joined |= dict.fromkeys(series.parts, series.joined())
    return list(dict.fromkeys(joined.get(stack, stack) for stack in stacks))
