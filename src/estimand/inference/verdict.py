"""Whether to trust a fit, and if not, why and what to try."""

import numpy as np

from estimand.inference.fits import Fit
from estimand.inference.importance import ENOUGH_DRAWS, HEAVY_TAIL
from estimand.inference.model import FREE, Model

MINOR_MODE = 1e-3
SATURATING = 30  # A logit whose sigmoid is all but 1.
USE_MCMC = "check it against MCMC, such as NumPyro's NUTS"


def reasons_to_doubt(fit: Fit, model: Model, chosen_family: bool) -> list[str]:
    """Empty if the fit is reliable."""
    reasons, weights = [], fit.weights
    remedy = (
        "Let es.fit choose the family"
        if chosen_family
        else "Try tighter priors or another parameterisation"
    )
    if not weights.sufficient:
        reasons.append(
            f"The {fit.family} approximation is too far from the posterior to be checked or "
            f"corrected: its {len(weights.logs):,} draws are worth {weights.effective_draws:,.0f}, "
            f"and it takes {ENOUGH_DRAWS:,}. Its spread is likely too narrow. {remedy}, or "
            f"{USE_MCMC}."
        )
    elif weights.heavy_tailed:
        reasons.append(
            f"The posterior has heavier tails than the {fit.family} approximation: k-hat is "
            f"{weights.k_hat:.2f}, above {HEAVY_TAIL}. {remedy}, or {USE_MCMC}."
        )
    if saturated := _saturated(fit, model):
        reasons.append(
            f"Some of the mass of {', '.join(saturated)} is nearer to a bound than float64 can "
            "tell, and is lost. Use a prior with a higher concentration."
        )
    if not fit.settled:
        reasons.append(
            "The optimiser had not converged when it was stopped. Centre and scale the "
            "predictors, or give tighter priors."
        )
    if fit.modes is None and not reasons:
        reasons.append(f"Other modes could not be looked for. To be sure, {USE_MCMC}.")
    elif fit.modes and (count := sum(share > MINOR_MODE for share in fit.modes)) > 1:
        reasons.append(
            f"The starts disagree: they found {count} separate modes, and there may be more. If "
            "labels or signs can be swapped in the model, fix them by an ordering or a constraint."
        )
    elif fit.modes and fit.modes[0] < 0.5:
        reasons.append("A second start found a far better mode. Try another seed, or pass init.")
    return reasons


def _saturated(fit: Fit, model: Model) -> list[str]:
    capped = model.by_coordinate([site.capped for site in model.continuous.values()])
    if not capped.any() or FREE not in (points := fit.draw(1000, np.random.default_rng(0))):
        return []
    lost = capped & (np.mean(points[FREE] > SATURATING, axis=0) > 0.01)
    return list(dict.fromkeys(model.by_coordinate(list(model.continuous))[lost].tolist()))
