"""A jaxpr as a graph of which values depend on which. All that reads a jaxpr is here.

An operation is taken to pass every input to every output. Calls, branches and scans are opened up.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from jax.extend.core import JaxprEqn, Literal, jaxprs_in_params

from estimand.gradients import continuity
from estimand.gradients.continuity import Flaw, Origin
from estimand.gradients.markers import MARK
from estimand.gradients.places import Loop

Range = tuple[float, float]
ANY: Range = (-math.inf, math.inf)
RANGES: dict[str, Range] = {"exp": (0, math.inf), "logistic": (0, 1)}
# Their operands end with those of the jaxprs inside them, and their results are those jaxprs'.
OPENED = {
    "checkpoint",
    "closed_call",
    "cond",
    "custom_jvp_call",
    "custom_vjp_call",
    "jit",
    "remat2",
    "scan",
}


class Label(NamedTuple):
    kind: str
    of: Any
    range: Range | None = None


@dataclass(eq=False, repr=False)
class Node:
    """A value.

    Attributes:
        linear: Whether an infinite parent makes it infinite.
        edge: The parent that does nothing but choose whether it is infinite, as at the edge of a
            log density's support.
        carried: The loop, and the value of its previous step, that it takes over.
    """

    parents: list["Node"] = field(default_factory=list)
    linear: bool = True
    range: Range = ANY
    edge: "Node | None" = None
    carried: "tuple[Loop, Node] | None" = None
    label: Label | None = None
    flaw: Flaw | None = None
    operation: str = ""
    line: str = ""

    @property
    def sources(self) -> list["Node"]:
        return self.parents + ([self.carried[1]] if self.carried else [])


class Flow:
    """
    Attributes:
        nodes: In the order of the program.
        inputs: The arrays that came from outside, such as parameters and data.
    """

    def __init__(self, closed: Any) -> None:
        self.nodes: list[Node] = []
        self._marked: dict[tuple[str, Any], Node] = {}
        self.inputs = {self._add(): value for value in closed.consts}
        known = dict(zip(closed.jaxpr.constvars, self.inputs, strict=True))
        self._read(closed.jaxpr, known, Origin())
        self._children: dict[Node, list[Node]] = {node: [] for node in self.nodes}
        for node in self.nodes:
            for source in node.sources:
                self._children[source].append(node)

    def marked(self, kind: str, places: Iterable[Any]) -> list[Node]:
        return [self._marked[kind, place] for place in places if (kind, place) in self._marked]

    def upstream(self, starts: Iterable[Node], stop: Callable[[Node], bool]) -> dict[Node, Node]:
        """What `starts` depend on, each with one start that does, up to the nodes that `stop`."""
        return _search(starts, lambda node: node.sources, stop)

    def downstream(self, starts: Iterable[Node], stop: Callable[[Node], bool]) -> dict[Node, Node]:
        return _search(starts, self._children.__getitem__, stop)

    def flaws(self, ends: Iterable[Node], edges: bool = False) -> list[Node]:
        """The flawed operations that `ends` depend on.

        Without `edges`, it leaves out those that could only make an end infinite. A finite
        expectation never meets them.
        """
        seen: set[tuple[Node, bool]] = set()
        waiting = [(end, not edges) for end in ends]
        while waiting:
            if (visit := waiting.pop()) not in seen:
                seen.add(visit)
                node, linear = visit[0], visit[1] and visit[0].linear
                skipped = node.edge if linear else None
                waiting += [(source, linear) for source in node.sources if source is not skipped]
        reached = {node for node, _ in seen}
        return [node for node in self.nodes if node.flaw and node in reached]

    def _add(self, *parents: Node, **facts: Any) -> Node:
        self.nodes.append(Node(list(parents), **facts))
        return self.nodes[-1]

    def _read(self, jaxpr: Any, known: dict[Any, Node], origin: Origin) -> list[Node]:
        def node(variable: Any) -> Node:
            if isinstance(variable, Literal):
                return self._add(range=_range_of(variable.val))
            return known[variable] if variable in known else self._add()

        for equation in jaxpr.eqns:
            operands = [node(variable) for variable in equation.invars]
            if equation.primitive.name in OPENED:
                results = self._open(equation, operands, origin.of(equation))
            elif equation.primitive is MARK:
                results = [self._mark(operands, equation.params["label"])]
            else:
                results = [self._operation(equation, operands, origin)] * len(equation.outvars)
            known.update(zip(equation.outvars, results, strict=True))
        return [node(variable) for variable in jaxpr.outvars]

    def _open(self, equation: JaxprEqn, operands: list[Node], origin: Origin) -> list[Node]:
        is_scan, by_jaxpr = equation.primitive.name == "scan", []
        for jaxpr in jaxprs_in_params(equation.params):
            extra = len(operands) - len(jaxpr.invars)
            inputs = [self._add(node) if is_scan else node for node in operands[extra:]]
            outputs = self._read(jaxpr, dict(zip(jaxpr.invars, inputs, strict=True)), origin)
            if is_scan:
                _feed_back(jaxpr, inputs, outputs)
            by_jaxpr.append(
                [self._add(node, *operands[:extra]) if extra else node for node in outputs]
            )
        return [
            each[0] if len(each) == 1 else self._add(*each) for each in zip(*by_jaxpr, strict=True)
        ]

    def _mark(self, operands: list[Node], label: Label | None) -> Node:
        node = self._add(*operands, label=label)
        if label:
            self._marked[label.kind, label.of] = node
            node.range, node.linear = label.range or ANY, label.kind != "site"
            if label.kind == "carry out":
                self._marked["carry in", label.of].carried = label.of[0], node
        return node

    def _operation(self, equation: JaxprEqn, operands: list[Node], origin: Origin) -> Node:
        name = equation.primitive.name
        node = self._add(*operands, linear=name in continuity.LINEAR, operation=name)
        flaw = continuity.flaw_of(equation)
        if name in continuity.RESHAPING and not flaw:
            node.range = operands[0].range
        node.range = RANGES.get(name, node.range)
        if name == "select_n" and any(map(_is_infinite, operands[1:])):
            node.edge = operands[0]
        if flaw and not _never_changes(equation, operands):
            trust, node.line = origin.of(equation)
            node.flaw = continuity.excused(flaw, equation, trust)
        return node


def _search(
    starts: Iterable[Node],
    neighbours: Callable[[Node], Sequence[Node]],
    stop: Callable[[Node], bool],
) -> dict[Node, Node]:
    found: dict[Node, Node] = {}
    waiting = [(start, start) for start in starts][::-1]
    while waiting:
        node, start = waiting.pop()
        for neighbour in neighbours(node):
            if neighbour not in found:
                found[neighbour] = start
                waiting += [] if stop(neighbour) else [(neighbour, start)]
    return found


def _feed_back(jaxpr: Any, inputs: list[Node], outputs: list[Node]) -> None:
    """Join a raw scan's carries. They lead its results, and are a run of its operands."""

    def kinds(variables: Sequence[Any]) -> list[Any]:
        return [(variable.aval.shape, variable.aval.dtype) for variable in variables]

    taken, given = kinds(jaxpr.invars), kinds(jaxpr.outvars)
    for offset in range(len(inputs)):  # Where the run starts is not public, so try every place.
        for at in range(min(len(outputs), len(inputs) - offset)):
            if taken[offset + at] != given[at]:
                break
            inputs[offset + at].parents.append(outputs[at])


def _never_changes(equation: JaxprEqn, operands: list[Node]) -> bool:
    """Whether a comparison comes out the same way almost everywhere."""
    name = equation.primitive.name
    if name not in continuity.TIES | continuity.ORDERINGS:
        return False
    (low, high), (other_low, other_high) = (node.range for node in operands)
    apart = name in continuity.ORDERINGS and (high <= other_low or other_high <= low)
    return apart or any(map(_is_infinite, operands)) or equation.invars[0] is equation.invars[1]


def _range_of(literal: Any) -> Range:
    value = np.asarray(literal)
    if value.size != 1 or value.dtype.kind not in "biuf":
        return ANY
    return (math.inf, math.inf) if np.isnan(value) else (value.item(), value.item())


def _is_infinite(node: Node) -> bool:
    return node.range[0] == node.range[1] and math.isinf(node.range[0])
