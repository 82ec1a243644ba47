"""The automatic fit for up to a few hundred continuous parameters.

A Gaussian is fitted to each mode and checked by importance sampling. Only if the weights are poor
does it go on to a mixture of Student-t distributions, and then to a flow with a mixture on top.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from estimand.gradients.estimators import Pathwise
from estimand.inference.ascent import Climber
from estimand.inference.batching import Traced
from estimand.inference.correcting import (
    Sample,
    adapted,
    around,
    better,
    draw,
    heavy_tailed,
    topped_up,
)
from estimand.inference.fits import Fit, Report, corrected
from estimand.inference.flows import Flow, find_hubs
from estimand.inference.gaussians import Fitted
from estimand.inference.guides import BuiltIn
from estimand.inference.model import FREE, Point
from estimand.inference.modes import find_modes, separate_shares
from estimand.inference.objective import Objective
from estimand.inference.propriety import check_rays
from estimand.inference.target import Target

MAX_DIMENSION = 500
FLOW_RATE, FLOW_PARTICLES = 0.03, 16


def fit_dense(
    target: Target,
    family: str | None,
    seed: int,
    report: Report,
    first: Fitted | None = None,
    shortcut: Callable[[], Fit] | None = None,
) -> Fit:
    """`family` is "full-rank", "student-t-mixture" or "flow" to stop at that stage.

    If a Gaussian will not do, `shortcut` is tried first: later stages are slow in many dimensions.
    """
    rng = np.random.default_rng(seed)
    report(0, "looking for modes")
    modes = find_modes(target, rng, first)
    report(0.3, "checking a Gaussian")
    sample = around(target, modes[:1] if family == "full-rank" else modes, rng)
    settled, shares = modes[0].settled, separate_shares(target, modes, rng)
    single = len(modes) == 1 or family == "full-rank"
    name, elbo = (
        ("full-rank", sample.gaussian_elbo)
        if single
        else ("student-t-mixture", sample.weights.elbo)
    )

    if not (sample.good and settled):
        check_rays(target, modes[0].gaussian)
    if shortcut and single and not sample.good and (other := shortcut()).weights.trusted:
        return replace(other, modes=shares)
    if family == "student-t-mixture" or (family is None and not sample.good):
        report(0.4, "fitting a mixture")
        if (richer := adapted(target, sample, rng)) is not sample or family:
            sample, name = richer, "student-t-mixture"
    can_flow = target.model.differentiable and shares[0] > 0.99 and target.dimension > 1
    if family == "flow" or (family is None and not sample.good and can_flow):
        flowed, flow_settled = _through_a_flow(target, modes[0], rng, report)
        if family or better(flowed, sample) is flowed:
            sample, name, settled = flowed, "flow", flow_settled
    report(0.95, "drawing")
    sample = topped_up(target, sample, rng)

    def fresh(count: int, rng: np.random.Generator) -> Point:
        return {FREE: sample.forward(rng.permutation(sample.mixture.sample(rng, count)))[0]}

    bounds = [elbo] if name == "full-rank" else [elbo, sample.weights.elbo, sample.gaussian_elbo]
    return Fit(
        name,
        corrected({FREE: sample.points}, sample.weights, fresh),
        sample.weights,
        max(bounds, key=float),
        settled,
        shares,
        target.params,
    )


def _through_a_flow(
    target: Target, mode: Fitted, rng: np.random.Generator, report: Report
) -> tuple[Sample, bool]:
    flow = Flow.around(mode.gaussian, find_hubs(target, mode.gaussian, rng), rng)
    guide, particles = BuiltIn(target.model, flow), 2 if target.costly else FLOW_PARTICLES
    estimator = Pathwise() if target.model.differentiable else None
    climber = Climber(Objective(target.model, particles, estimator), guide, target.params, False)
    ascent = climber.climb(
        guide,
        target.params,
        int(rng.integers(1 << 31)),
        lambda done: report(0.5 + 0.4 * done, "fitting a flow"),
        FLOW_RATE,
    )
    forward: Any = Traced(
        ascent.guide.parameters[FREE].forward, np.zeros(target.dimension)
    ).batched(block=1024)
    sample = draw(target, forward, heavy_tailed(target.dimension), rng)
    return sample if sample.good else adapted(target, sample, rng), ascent.settled
