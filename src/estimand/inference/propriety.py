"""Telling a posterior that has no finite integral from one that is merely hard to fit."""

import numpy as np

from estimand.errors import ImproperPosteriorError
from estimand.inference.gaussians import Fitted, Gaussian
from estimand.inference.target import Target

FAR, FAR_LOGARITHM = 1e8, 300.0  # In standard deviations; and short of where a square overflows.
NEGLIGIBLE = 20.0


def check_spread(target: Target, fitted: Fitted) -> None:
    """Along a flat direction, a Gaussian spreads until float64 gives out."""
    gaussian = fitted.gaussian
    if not np.isfinite(fitted.elbo):
        return
    limits = np.where(target.model.bounded, FAR_LOGARITHM / 2, 1e20 if fitted.settled else 1e12)
    _refuse(target, np.abs(gaussian.mean) + gaussian.scales > limits)
    axes, lengths, _ = np.linalg.svd(gaussian.root / gaussian.scales[:, None])
    ridges = np.abs(axes[:, lengths < 1e-9]).max(axis=1, initial=0)
    _refuse(target, ridges > 0.1 * ridges.max())


def check_rays(target: Target, gaussian: Gaussian) -> None:
    """Look for a plateau far out: along each axis, and on in the direction that the fit went."""
    axes = np.diag(gaussian.scales)
    way = gaussian.mean * ~target.model.bounded
    rays = np.vstack([axes, -axes, way / max(np.abs(way / gaussian.scales).max(), 1e-300)])
    logarithms = np.abs(rays * target.model.bounded).max(axis=1, keepdims=True)
    rays *= np.where(logarithms > 0, FAR_LOGARITHM / logarithms, FAR)
    halfway, far = (target.log_density(gaussian.mean + share * rays) for share in (0.5, 1))
    level = target.log_density(gaussian.mean[None])[0]
    flat = (far > halfway - 0.5) & (far > level - NEGLIGIBLE) & rays.any(axis=1)
    _refuse(target, rays[flat][:1].any(axis=0))


def _refuse(target: Target, coordinates: np.ndarray) -> None:
    if not coordinates.any():
        return
    model = target.model
    names = dict.fromkeys(model.by_coordinate(list(model.continuous))[coordinates].tolist())
    raise ImproperPosteriorError(
        f"The posterior is improper, or too diffuse to tell from one that is: it spreads without "
        f"limit in {', '.join(names)}, which the data do not pin down. Give "
        f"{'it a tighter prior' if len(names) == 1 else 'them tighter priors'}, such as a "
        "Normal or a HalfNormal, or remove what is redundant."
    )
