"""Finding images by the names that a table gives them."""

import re
import unicodedata
from collections.abc import Collection, Sequence

from estimand.errors import InputError


class NameIndex:
    """Finds images by name, with or without folders and suffix, in either case and slash."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self.exact = {name: [position] for position, name in enumerate(names)}
        self.loose: dict[str, list[int]] = {}
        self.whole: dict[str, list[int]] = {}
        for position, name in enumerate(names):
            parts = _normal(name).split("/")
            self.whole.setdefault("/".join(parts), []).append(position)
            for tail in ("/".join(parts[start:]) for start in range(len(parts))):
                stem = re.sub(r"\.\w+$", "", tail)
                # A spreadsheet takes 0012 for a number, and saves 12.
                for key in {tail, stem, re.sub(r"^0+(?=\d+$)", "", stem)}:
                    self.loose.setdefault(key, []).append(position)

    def find(self, cell: str) -> list[int]:
        """The positions of the images that `cell` could mean."""
        if found := self.exact.get(cell) or self.loose.get(name := _normal(cell)):
            return found
        while "/" in name:  # The table's paths may start further up than the folder given.
            name = name.partition("/")[2]
            if found := self.whole.get(name):
                return found
        return []

    def place(self, cell: str, table: object) -> int:
        """The position of the one image that a cell of `table` means, or else -1."""
        if len(found := self.find(cell)) > 1:
            raise InputError(
                f"{cell!r} in {table} could be {self.names[found[0]]} or {self.names[found[1]]}. "
                "Write each name with its folder."
            )
        return found[0] if found else -1

    def overlap(self, cells: Sequence[str]) -> float:
        """The share of the first few `cells` that name an image, repeats aside."""
        few = cells[:200]
        return len(set(filter(self.find, few))) / len(few)

    def notes_on_missing(self, places: Collection[int], table: str) -> list[str]:
        """A note, if `table` has rows only for the images at `places`."""
        if missing := [name for at, name in enumerate(self.names) if at not in places]:
            return [f"{len(missing):,} images, such as {missing[0]}, have no row in {table}."]
        return []


def row_numbers(count: int) -> list[list[str]]:
    return [[str(first + at) for at in range(count)] for first in (0, 1)]


def _normal(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold().replace("\\", "/").removeprefix("./")
