"""A scalar whose value and derivatives estimate those of the expected cost.

It is DiCE's (Foerster et al., 2018): each cost is multiplied by a factor that is 1 in value, and
whose derivatives are those of the probability of the draws that reach it. The terms added to that
either have mean zero, or stand in for part of such a factor.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.lax import stop_gradient

from estimand.gradients.estimators import Draw, LeaveOneOut, Vimco, gradient_only
from estimand.gradients.execution import Execution, Override
from estimand.gradients.graph import Records
from estimand.gradients.markers import exp_of_zero
from estimand.gradients.places import Place
from estimand.gradients.planning import Plan

Run = Callable[[Execution], tuple[Any, Records]]
REPLAYS_AT_ONCE = 512


class Surrogate(NamedTuple):
    """
    Attributes:
        experience: The arrays of a `Lesson`, for each site that has a state.
    """

    value: Array
    aux: Any
    experience: dict[Place, tuple[Any, ...]]


def surrogate(run: Run, plan: Plan, seed: Array, state: Mapping[str, Any]) -> Surrogate:
    """The mean over every replica and every enumerated outcome."""
    replicas, outcomes = plan.replicas, plan.enumeration.size

    def numbered(number: Any) -> Any:
        replica, outcome = (number // outcomes if replicas > 1 else 0), number % outcomes
        return _one_run(run, plan, Execution(seed, plan, state, replica, outcome))

    runs = replicas * outcomes
    (values, aux, experience), compared = (
        eqx.filter_vmap(numbered)(jnp.arange(runs)) if runs > 1 else numbered(0)
    )
    value = jnp.sum(values)
    for log_weight, costs in compared:
        # A baseline that never sees its own replica's draws is independent of them: no bias.
        costs = costs.reshape(replicas, -1)
        others = (costs.sum(axis=0, keepdims=True) - costs) / (replicas - 1)
        value -= gradient_only(jnp.sum(exp_of_zero(log_weight) * others.reshape(log_weight.shape)))
    if outcomes > 1:  # The first outcome is no draw.
        aux = aux if aux is None else run(Execution(seed, plan, state))[0]
    elif replicas > 1:
        aux = jax.tree.map(lambda leaf: leaf[0] if eqx.is_array(leaf) else leaf, aux)

    def as_rows(place: Place, tree: Any) -> Any:
        axes = values.ndim + len(place.loops)
        return jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[axes:]), tree)

    rows = {place: as_rows(place, tree) for place, tree in experience.items()}
    return Surrogate(value / runs, aux, rows)


def _one_run(
    run: Run, plan: Plan, execution: Execution
) -> tuple[Surrogate, list[tuple[Array, Array]]]:
    """Also gives, for each cost that `LeaveOneOut` draws reach, their log weight and its value."""
    aux, records = run(execution)
    draws = {place: _draw(place, plan, records) for place in plan.sites}
    log_weights = {at: draw.log_weight for at, draw in draws.items() if draw.log_weight is not None}
    # Those of LeaveOneOut are kept apart, since its baselines are weighted by them alone.
    apart = {at for at in log_weights if isinstance(plan.sites[at].estimator, LeaveOneOut)}
    compared = plan.credit.spread(
        {at: w for at, w in log_weights.items() if at in apart}, plan.costs
    )
    others = plan.credit.spread(
        {at: w for at, w in log_weights.items() if at not in apart}, plan.costs
    )
    terms = {place: records[place].value for place in plan.costs}
    terms = _weighted(terms, others)
    terms |= {place: exp_of_zero(zero) * terms[place] for place, zero in compared.items()}

    corrections = {at: draw.correction for at, draw in draws.items() if draw.correction is not None}
    terms |= _weighted(corrections, plan.credit.spread(log_weights, corrections))
    value = sum((term.sum() for term in terms.values()), jnp.zeros(()))
    for place, draw in draws.items():
        if draw.alternatives is not None and plan.sites[place].replayed:
            assert draw.coefficients is not None
            replayed = _replay(run, plan, execution, place, draw.alternatives)
            value += gradient_only(jnp.sum(replayed * draw.coefficients))

    expected = stop_gradient(_expected_costs(plan, records))
    learners = [place for place in plan.sites if place.name in execution.state]
    experience = {place: _experience(place, plan, records, expected) for place in learners}
    pairs = [(log_weight, expected[place]) for place, log_weight in compared.items()]
    return Surrogate(value, aux, experience), pairs


def _draw(place: Place, plan: Plan, records: Records) -> Draw:
    draw = records[place].draw
    if not isinstance(plan.sites[place].estimator, Vimco):
        return draw
    axis = place.bound_axis
    assert axis is not None
    baselines = records[Place(place.loops[axis].path, place.loops[:axis])].without_each
    baselines = baselines.reshape(*baselines.shape, *[1] * (len(place.loops) - baselines.ndim))
    # Where the other samples are all impossible, they say nothing of this one.
    baselines = stop_gradient(jnp.where(jnp.isfinite(baselines), baselines, 0))
    return draw._replace(correction=(1 - jnp.exp(draw.log_weight)) * baselines)


def _weighted(values: Mapping[Place, Array], logs: Mapping[Place, Array]) -> dict[Place, Array]:
    return {at: jnp.exp(logs[at]) * value if at in logs else value for at, value in values.items()}


def _enumerated(plan: Plan, records: Records) -> dict[Place, Array]:
    return {place: records[place].draw.log_weight for place in plan.enumeration.digits}


def _expected_costs(plan: Plan, records: Records) -> dict[Place, Array]:
    """The costs, weighted so that their mean over the enumerated outcomes is an expectation."""
    costs = {place: records[place].value for place in plan.costs}
    return _weighted(costs, plan.credit.spread(_enumerated(plan, records), plan.costs))


def _experience(
    place: Place, plan: Plan, records: Records, costs: Mapping[Place, Array]
) -> tuple[Any, ...]:
    visit = records[place]
    earlier = plan.credit.spread(_enumerated(plan, records), [place])
    weights = _weighted({place: visit.made}, earlier)[place]
    reached = plan.credit.gather(costs, place) / jnp.where(weights > 0, weights, 1)
    return stop_gradient((reached, weights, visit.step, visit.features))


def _replay(run: Run, plan: Plan, execution: Execution, place: Place, alternatives: Array) -> Array:
    """The costs that each iteration of a site reaches, with each of its alternatives (last axis).

    Iterations take their alternatives in the same replay, unless they would disturb each other.
    """
    together = plan.sites[place].estimator.together
    apart = (plan.credit.feedback_axes if together else plan.credit.entangled_axes)(place)
    turns, axis = place.positions(apart), len(place.loops)
    turn_of = np.arange(turns).reshape(
        [n if at in apart else 1 for at, n in enumerate(place.shape)]
    )

    def reached(values: Array, turn: Array) -> Array:
        mask = jnp.broadcast_to(turn_of == turn, place.shape) if turns > 1 else None
        _, records = run(replace(execution, override=Override(place, values, mask)))
        costs = plan.credit.gather(_expected_costs(plan, records), place)
        return costs if mask is None else jnp.where(mask, costs, 0)

    # A replay's gradient may flow through the alternatives, and through nothing else.
    alternatives = jnp.moveaxis(alternatives, axis, 0)
    closed, others = jax.closure_convert(reached, alternatives[0], jnp.zeros((), int))

    def replay(number: Array) -> Array:
        return closed(alternatives[number // turns], number % turns, *stop_gradient(others))

    count = len(alternatives) * turns
    if count == 1:
        return replay(jnp.zeros((), int))[..., None]
    costs = jax.lax.map(replay, jnp.arange(count), batch_size=min(count, REPLAYS_AT_ONCE))
    return jnp.moveaxis(costs.reshape(len(alternatives), turns, *place.shape).sum(axis=1), 0, -1)
