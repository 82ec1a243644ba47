"""Where in a program a draw or a cost is."""

import math
from typing import Literal, NamedTuple

Path = tuple[str, ...]


class Loop(NamedTuple):
    path: Path
    length: int
    kind: Literal["map", "scan", "bound"]


class Place(NamedTuple):
    """What is recorded at a place has one axis for each of the loops around it."""

    path: Path = ()
    loops: tuple[Loop, ...] = ()

    @property
    def name(self) -> str:
        return "/".join(self.path)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(loop.length for loop in self.loops)

    @property
    def scans(self) -> list[int]:
        """The axes that are steps in time."""
        return [axis for axis, loop in enumerate(self.loops) if loop.kind == "scan"]

    @property
    def bound_axis(self) -> int | None:
        """The samples of the innermost bound around it that has more than one."""
        bounds = [loop.kind == "bound" and loop.length > 1 for loop in self.loops]
        return max((axis for axis, found in enumerate(bounds) if found), default=None)

    def positions(self, axes: list[int]) -> int:
        """How many positions there are along these axes."""
        return math.prod(self.shape[axis] for axis in axes)
