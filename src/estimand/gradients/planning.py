"""From a survey to a plan: an estimator for each site, and the derivatives to refuse."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from estimand.errors import GradientError
from estimand.gradients.continuity import Flaw
from estimand.gradients.credit import Credit
from estimand.gradients.estimators import (
    Enumerate,
    Estimator,
    GumbelSoftmax,
    LeaveOneOut,
    Pathwise,
    Relax,
    Vimco,
)
from estimand.gradients.flow import Flow, Node
from estimand.gradients.outcomes import Enumeration, enumerate_jointly
from estimand.gradients.places import Place
from estimand.gradients.survey import Finding, Survey

FEW_OUTCOMES = 16


class Site(NamedTuple):
    estimator: Estimator
    replayed: bool  # Whether its alternatives, if it offers any, may be used.


class Limit(NamedTuple):
    """No derivative above `order` is valid if it involves these inputs, or with None, any."""

    inputs: list[Any] | None
    order: int
    message: str


class Plan(NamedTuple):
    sites: dict[Place, Site]
    costs: list[Place]
    credit: Credit
    replicas: int
    enumeration: Enumeration
    limits: list[Limit]
    stateful: set[str]


def make_plan(survey: Survey, flow: Flow) -> Plan:
    estimators = _choose(survey, flow)
    scored = [place for place, estimator in estimators.items() if not estimator.pathwise]
    for place in scored:
        if not survey.sites[place].scorable:
            raise GradientError(
                f"At site {place.name!r}: a masked or censored distribution's log_prob is not the "
                "density of its draws, so their gradient would be wrong. Sample the plain "
                "distribution, and mask or censor the cost."
            )
    ends = flow.marked("cost", survey.costs) + flow.marked("density", scored)
    _check_relaxations(estimators, flow, ends)
    rough = _rough_sites(flow, ends, scored)
    credit = Credit(flow, scored, survey.costs)
    estimators |= _worth_enumerating(survey.sites, estimators, credit)
    enumerated = [place for place in scored if isinstance(estimators[place], Enumerate)]
    return Plan(
        sites={
            place: Site(estimator, not (isinstance(estimator, Relax) and place in rough))
            for place, estimator in estimators.items()
        },
        costs=survey.costs,
        credit=credit,
        replicas=max(
            (each.num_samples for each in estimators.values() if isinstance(each, LeaveOneOut)),
            default=1,
        ),
        enumeration=_enumeration(enumerated, survey.sites, credit),
        limits=_flaw_limits(survey.sites, flow, ends, scored) + _order_limits(estimators),
        stateful=set(survey.states),
    )


def _choose(survey: Survey, flow: Flow) -> dict[Place, Estimator]:
    """Where none is named: `Pathwise` if no jump follows, and otherwise a score function."""
    open_sites = {at for at, site in survey.sites.items() if not site.named and site.differentiable}
    ends = flow.marked("cost", survey.costs)
    ends += flow.marked("density", survey.sites.keys() - open_sites)
    # A jump after a later site is that site's concern.
    before_a_jump = _places(flow.upstream(_jumps(flow.flaws(ends)), _is_site))

    def default(place: Place) -> Estimator:
        if place in open_sites and place not in before_a_jump:
            return Pathwise()
        return LeaveOneOut() if place.bound_axis is None else Vimco()

    return {place: site.named or default(place) for place, site in survey.sites.items()}


def _worth_enumerating(
    sites: Mapping[Place, Finding], estimators: Mapping[Place, Estimator], credit: Credit
) -> dict[Place, Estimator]:
    """An exact sum in place of `LeaveOneOut`, if it can replace all of that in a few runs."""
    several_runs = [
        at for at, each in estimators.items() if isinstance(each, LeaveOneOut | Enumerate)
    ]
    if any(sites[place].outcomes is None for place in several_runs):
        return {}
    try:
        few = _enumeration(several_runs, sites, credit).size <= FEW_OUTCOMES
    except GradientError:
        return {}
    return dict.fromkeys(several_runs, Enumerate()) if few else {}


def _enumeration(
    places: list[Place], sites: Mapping[Place, Finding], credit: Credit
) -> Enumeration:
    return enumerate_jointly({place: sites[place].outcomes or 1 for place in places}, credit)


def _flaw_limits(
    sites: Mapping[Place, Finding], flow: Flow, ends: list[Node], scored: list[Place]
) -> list[Limit]:
    """Limits for the flaws that move with a parameter while a continuous draw is spread over them.

    The gradient of 1[x > theta] is 0 at every x, though that of its mean is not.
    """

    def ends_noise(node: Node) -> bool:
        return _is_site(node) or node.flaw is Flaw.STEP

    vouched = [place for place, site in sites.items() if isinstance(site.named, Pathwise)]
    exempt = flow.downstream(flow.marked("site", vouched), _is_site)
    continuous = [place for place, site in sites.items() if site.continuous]
    noisy = flow.downstream(flow.marked("site", continuous), ends_noise)
    flaws = [node for node in flow.flaws(ends) if node in noisy and node not in exempt]

    limits, ends_gradient = [], _stopping_at(flow.marked("site", scored), Flaw.STEP, Flaw.STOP)
    for order, kinds in (0, (Flaw.STEP, Flaw.JUMP)), (1, (Flaw.KINK,)):
        moved_by = flow.upstream([node for node in flaws if node.flaw in kinds], ends_gradient)
        inputs: dict[Node, list[Any]] = {}
        for node, value in flow.inputs.items():
            if node in moved_by:
                inputs.setdefault(moved_by[node], []).append(value)
        for flaw, values in inputs.items():
            (place,) = _places([noisy[flaw]])
            limits.append(Limit(values, order, _flaw_message(place, flaw)))
    return limits


def _flaw_message(place: Place, flaw: Node) -> str:
    found = f"At site {place.name!r}: the draw reaches `{flaw.operation}` at {flaw.line}"
    if flaw.flaw is Flaw.KINK:
        return (
            f"{found}, a kink that moves with the parameters, so a second derivative would be "
            "biased. Use Score() or LeaveOneOut(), with the parameters in the distribution and "
            "not in the kink, or Pathwise() if you know that the costs have a continuous slope."
        )
    return (
        f"{found}, a jump that moves with the parameters, so the gradient would miss it. For "
        "Score() or LeaveOneOut(), put the parameters in the distribution: draw x from "
        "Normal(theta, 1) in place of adding theta to it. If you know that the costs are "
        "continuous, name Pathwise(), or wrap the function in es.smooth."
    )


def _order_limits(estimators: Mapping[Place, Estimator]) -> list[Limit]:
    limited = {each.order: place for place, each in estimators.items() if each.order < math.inf}
    return [
        Limit(
            None,
            int(order),
            f"At site {place.name!r}: {type(estimators[place]).__name__} is valid up to order "
            f"{order}, and a higher derivative was taken. Use Score(), LeaveOneOut() or "
            "Enumerate(), which are valid at every order.",
        )
        for order, place in limited.items()
    ]


def _rough_sites(flow: Flow, ends: list[Node], scored: list[Place]) -> set[Place]:
    """The sites in whose draws the costs would be discontinuous, if those were relaxed."""
    draws = flow.marked("site", scored)
    jumps = _jumps(flow.flaws(ends, edges=True))
    return _places(flow.upstream(jumps + draws, _stopping_at(draws)))


def _check_relaxations(estimators: Mapping[Place, Estimator], flow: Flow, ends: list[Node]) -> None:
    """A biased gradient is the user's choice, but not one that is lost altogether."""
    relaxed = {
        place: each for place, each in estimators.items() if not each.unbiased and each.pathwise
    }
    if not relaxed:
        return
    used = _places(flow.upstream(ends, _stopping_at([])))
    felt = _places(flow.upstream(ends, _stopping_at([], Flaw.STEP)))
    edges = set(flow.flaws(ends, edges=True)) - set(flow.flaws(ends))
    validated = _places(flow.upstream([node for node in edges if node.operation == "eq"], _is_site))
    for place, estimator in relaxed.items():
        found = f"At site {place.name!r}: {type(estimator).__name__}"
        if place in used - felt:
            raise GradientError(
                f"{found} passes the gradient through the draw, which reaches the costs only by "
                "comparisons or indices. Multiply by the draw, or use LeaveOneOut()."
            )
        if place in validated and isinstance(estimator, GumbelSoftmax) and not estimator.hard:
            raise GradientError(
                f"{found} gives values between 0 and 1, to which NumPyro's log_prob gives -inf. "
                "Use es.distributions.Bernoulli there, or GumbelSoftmax(hard=True)."
            )


def _jumps(flaws: list[Node]) -> list[Node]:
    return [node for node in flaws if node.flaw is not Flaw.KINK]


def _stopping_at(nodes: list[Node], *flaws: Flaw) -> Callable[[Node], bool]:
    stops = set(nodes)
    return lambda node: node in stops or node.flaw in flaws


def _is_site(node: Node) -> bool:
    return node.label is not None and node.label.kind == "site"


def _places(nodes: Iterable[Node]) -> set[Place]:
    return {node.label.of for node in nodes if node.label and _is_site(node)}
