"""Numbering the joint outcomes of a program's enumerated sites."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from estimand.errors import GradientError
from estimand.gradients.credit import Credit
from estimand.gradients.places import Place

MAX_OUTCOMES = 1 << 16


class Digits(NamedTuple):
    """A site reads its outcomes off the joint number: a digit for each position along `axes`."""

    stride: int
    base: int
    axes: list[int]


class Enumeration(NamedTuple):
    size: int
    digits: dict[Place, Digits]


@dataclass
class _Group:
    """Sites that share no cost, and so can go through their outcomes at the same time."""

    count: int = 1
    sites: list[Place] = field(default_factory=list)
    costs: set[Place] = field(default_factory=set)


def enumerate_jointly(bases: Mapping[Place, int], credit: Credit) -> Enumeration:
    """`bases` holds how many outcomes one iteration of each site has."""
    groups: list[_Group] = []
    for site, base in bases.items():
        costs = {cost for cost, _ in credit.reached_by(site)}
        if (group := next((each for each in groups if not each.costs & costs), None)) is None:
            groups.append(group := _Group())
        digits = min(site.positions(credit.entangled_axes(site)), MAX_OUTCOMES.bit_length())
        group.count = math.lcm(group.count, base**digits)
        group.sites.append(site)
        group.costs |= costs
        if math.prod(each.count for each in groups) > MAX_OUTCOMES:
            raise GradientError(
                f"At site {site.name!r}: Enumerate takes at most {MAX_OUTCOMES:,} joint outcomes, "
                "and the draws that share a cost have more. Use LeaveOneOut(), or if each element "
                "has a cost of its own, draw it and charge it in g.map."
            )
    stride, layout = 1, {}
    for group in groups:
        for site in group.sites:
            layout[site] = Digits(stride, bases[site], credit.entangled_axes(site))
        stride *= group.count
    return Enumeration(stride, layout)
