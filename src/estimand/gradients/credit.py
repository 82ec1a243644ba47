"""Which iterations of which draws can reach each cost, and sums that follow those links.

A draw reaches a cost by one or more routes: within the same iteration of every loop that they
share, or through the carry of a shared scan. By a carry, it reaches that scan's later steps, in
every iteration of the loops inside it, since a carry may mix them.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from itertools import compress, product
from operator import add

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from estimand.gradients.flow import Flow, Node
from estimand.gradients.places import Loop, Place

Route = Loop | None  # The outermost scan whose carry it goes through.
Arrivals = dict[Route, int]  # The sites that arrive by each route, as bits.


class Credit:
    def __init__(self, flow: Flow, sites: Sequence[Place], costs: Sequence[Place]) -> None:
        self._costs = costs
        self._columns = {site: column for column, site in enumerate(sites)}
        self._rows = {place: row for row, place in enumerate([*costs, *sites])}
        self._links: dict[Route, np.ndarray] = {}
        arrivals = _propagate(flow, sites)
        nodes = flow.marked("cost", costs) + flow.marked("site", sites)
        for (place, row), node in zip(self._rows.items(), nodes, strict=True):
            for route, bits in arrivals[node].items():
                links = self._links.setdefault(
                    route if route in place.loops else None,
                    np.zeros((len(self._rows), len(sites)), bool),
                )
                packed = np.frombuffer(bits.to_bytes(len(sites) // 8 + 1, "little"), np.uint8)
                links[row] |= np.unpackbits(packed, count=len(sites), bitorder="little").view(bool)

    def reached_by(self, site: Place) -> list[tuple[Place, Route]]:
        """The costs that a site reaches, once for each route."""
        return [
            (self._costs[row], route)
            for route, links in self._links.items()
            for row in np.flatnonzero(links[: len(self._costs), self._columns[site]]).tolist()
        ]

    def entangled_axes(self, site: Place) -> list[int]:
        """The axes along which different iterations of a site reach the same cost."""
        apart = [
            _shared(site.loops, cost.loops) if route is None else site.loops.index(route)
            for cost, route in self.reached_by(site)
        ]
        return list(range(min(apart, default=len(site.loops)), len(site.loops)))

    def feedback_axes(self, site: Place) -> list[int]:
        """The axes along which one iteration of a site sways the distribution of another."""
        at = self._rows[site], self._columns[site]
        return sorted(
            site.loops.index(route) for route, links in self._links.items() if route and links[at]
        )

    def spread(self, values: Mapping[Place, Array], targets: Iterable[Place]) -> dict[Place, Array]:
        """For each target that any site reaches, the sum of the values of the draws that do."""
        totals: dict[Place, Array] = {}
        for receivers, senders in product(_by_loops(targets), _by_loops(values)):
            rows = [self._rows[place] for place in receivers]
            columns = [self._columns[place] for place in senders]
            for route, table in self._links.items():
                if not (links := table[np.ix_(rows, columns)]).any():
                    continue
                used, reached = (np.any(links, axis).tolist() for axis in (0, 1))
                sent = [
                    _sent(route, at, values[at], receivers[0]) for at in compress(senders, used)
                ]
                parts = _select(links[reached][:, used], sent)
                for place, part in zip(compress(receivers, reached), parts, strict=True):
                    part = jax.lax.broadcast_in_dim(part, place.shape, range(part.ndim))
                    totals[place] = totals[place] + part if place in totals else part
        return totals

    def gather(self, costs: Mapping[Place, Array], site: Place) -> Array:
        """For each iteration of a site, the sum of the costs that it reaches."""
        reached = {place: costs[place] for place, _ in self.reached_by(site)}
        zeros = jnp.zeros(site.shape)
        transposed = jax.linear_transpose(lambda own: self.spread({site: own}, reached), zeros)
        return transposed(reached)[0]


def _propagate(flow: Flow, sites: Sequence[Place]) -> dict[Node, Arrivals]:
    """The sites that arrive at each node. A site's own draw does not count as arriving at it."""
    own = {node: 1 << column for column, node in enumerate(flow.marked("site", sites))}
    inside: dict[Loop, int] = defaultdict(int)
    for column, site in enumerate(sites):
        for loop in site.loops:
            inside[loop] |= 1 << column
    arrivals: dict[Node, Arrivals] = {node: {} for node in flow.nodes}

    def leaving(node: Node) -> list[tuple[Route, int]]:
        return [*arrivals[node].items(), (None, own.get(node, 0))]

    changed = bool(sites)
    while changed:
        changed = False
        for node in flow.nodes:
            incoming = [pair for parent in node.parents for pair in leaving(parent)]
            if node.carried:
                loop, previous = node.carried
                for route, bits in leaving(previous):
                    outermost = route if route and len(route.path) < len(loop.path) else loop
                    incoming += [(outermost, bits & inside[loop]), (route, bits & ~inside[loop])]
            for route, bits in incoming:
                if bits & ~(before := arrivals[node].get(route, 0)):
                    arrivals[node][route], changed = before | bits, True
    return arrivals


def _sent(route: Route, site: Place, values: Array, receiver: Place) -> Array:
    """A site's values, summed down to those of the receiver's axes that the route keeps apart."""
    kept = _shared(site.loops, receiver.loops) if route is None else site.loops.index(route) + 1
    values = values.sum(axis=tuple(range(kept, values.ndim)))
    if route is None:
        return values
    return jnp.pad(jnp.cumsum(values, axis=-1), [(0, 0)] * (kept - 1) + [(1, 0)])[..., :-1]


def _select(links: np.ndarray, values: list[Array]) -> Sequence[Array]:
    """For each row of `links`, the sum of the values that it picks."""
    if links.all():
        return [reduce(add, values)] * len(links)
    # One product, so that a long Python loop of sites does not take a sum for each pair.
    stacked = jnp.stack(values)
    return jnp.unstack(jnp.tensordot(links.astype(stacked.dtype), stacked, 1, precision="highest"))


def _shared(first: tuple[Loop, ...], second: tuple[Loop, ...]) -> int:
    return sum(one == other for one, other in zip(first, second, strict=False))


def _by_loops(places: Iterable[Place]) -> list[list[Place]]:
    groups = defaultdict(list)
    for place in places:
        groups[place.loops].append(place)
    return list(groups.values())
