"""A jaxpr as a graph of which values depend on which. All that reads a jaxpr is here.

An operation is taken to pass every input to every output. Calls, branches and scans are opened up.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from jax.extend.core import JaxprEqn, Literal, jaxprs_in_params

from estimand.gradients import continuity
from estimand.gradients.continuity import Flaw, Origin
from estimand.gradients.markers import MARK
from estimand.gradients.places import Loop
from estimand.gradients.ranges import Range, range_after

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
    range: Range = field(default_factory=Range)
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
                return self._add(range=Range.of_literal(variable.val))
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
            node.range, node.linear = label.range or Range(), label.kind != "site"
            if label.kind == "carry out":
                self._marked["carry in", label.of].carried = label.of[0], node
        return node

    def _operation(self, equation: JaxprEqn, operands: list[Node], origin: Origin) -> Node:
        name, ranges = equation.primitive.name, [operand.range for operand in operands]
        power = equation.params.get("y", 1) if name == "integer_pow" else 1
        if name == "div" or power < 0:  # Only a draw in the denominator can meet the pole.
            denominator = self._add(operands[-1], linear=False, operation=name)
            self._judge(denominator, Flaw.POLE if ranges[-1].holds_zero else None, equation, origin)
            operands = [*operands[:-1], denominator]
        node = self._add(*operands, linear=name in continuity.LINEAR, operation=name)
        flaw = continuity.flaw_of(equation, ranges)
        self._judge(node, flaw, equation, origin)

        with_itself = len(operands) == 2 and equation.invars[0] is equation.invars[1]
        if name == "ne" and with_itself:
            node.range = Range(0, 0)
        elif flaw is not Flaw.STEP:
            squares = power % 2 == 0 or (name == "mul" and with_itself)
            node.range = range_after("square" if squares else name, ranges)
        if name == "select_n" and any(each.infinite for each in ranges[1:]):
            node.edge = operands[0]
        return node

    def _judge(self, node: Node, flaw: Flaw | None, equation: JaxprEqn, origin: Origin) -> None:
        if flaw:
            trust, node.line = origin.of(equation)
            node.flaw = continuity.excused(flaw, node.operation, trust)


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
