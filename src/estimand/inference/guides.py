"""A guide is what stochastic gradients fit: a distribution for each part of a point."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as numpyro
from jax import Array
from numpyro.distributions import Distribution

from estimand.distributions import Bernoulli
from estimand.errors import InputError
from estimand.gradients import smooth
from estimand.inference.families import Family
from estimand.inference.model import FREE, Discrete, Model, Point, total


class Guide(eqx.Module):
    """A family of your own: `function(parameters)` maps each latent's name to its distribution.

    The latents are independent of each other, and are on their own, constrained scales.
    `parameters` is a pytree of their first values, and every value of it must be valid.
    """

    function: Callable[[Any], Mapping[str, Distribution]] = eqx.field(static=True)
    parameters: Any

    def distributions(self) -> Mapping[str, Distribution]:
        return self.function(self.parameters)

    def point(self, draws: Point) -> Point:
        return draws

    def sample(self, key: Array) -> tuple[Point, Array]:
        """A point, and its log probability."""
        parts = self.distributions()
        keys = jax.random.split(key, len(parts))
        draws = {name: q.sample(key) for (name, q), key in zip(parts.items(), keys, strict=True)}
        return self.point(draws), total(
            {name: q.log_prob(draws[name]) for name, q in parts.items()}
        )


class BuiltIn(Guide):
    """A family over the continuous latents, and an independent choice for each discrete element."""

    sites: tuple[tuple[str, Discrete], ...] = eqx.field(static=True)

    def __init__(self, model: Model, family: Family) -> None:
        self.sites = sites = tuple(model.discrete.items())
        self.parameters = {
            name: np.zeros(
                site.shape if site.outcomes in (None, 2) else (*site.shape, site.outcomes)
            )
            for name, site in sites
        } | {FREE: family}

        def function(parameters: dict[str, Any]) -> dict[str, Distribution]:
            parts = {name: _choice(site, parameters[name]) for name, site in sites}
            return parts | {FREE: _Joint(parameters[FREE])}

        self.function = function

    def point(self, draws: Point) -> Point:
        return draws | {name: draws[name] + site.lowest for name, site in self.sites}


def _choice(site: Discrete, logits: Array) -> Distribution:
    if site.outcomes is None:
        return numpyro.Poisson(jnp.exp(logits))
    return Bernoulli(logits=logits) if site.outcomes == 2 else numpyro.Categorical(logits=logits)


class _Joint(Distribution):
    support = numpyro.constraints.real_vector
    has_rsample = True
    pytree_data_fields: ClassVar = ("family",)

    def __init__(self, family: Family) -> None:
        self.family = family
        super().__init__(event_shape=family.loc.shape)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        return self.family.sample(key)

    def log_prob(self, value: Array) -> Array:
        return smooth(self.family.log_prob)(value)


def checked(guide: Guide, model: Model) -> Guide:
    """The user's guide in float64, if it covers the model's latents."""
    parameters = jax.tree.map(
        lambda leaf: np.asarray(leaf, float) if eqx.is_array_like(leaf) else leaf, guide.parameters
    )
    parts, latents = guide.function(parameters), model.latents
    named = isinstance(parts, Mapping) and set(parts) == set(latents)
    if not named or not all(isinstance(part, Distribution) for part in parts.values()):
        raise InputError(
            f"A guide's function must return a distribution for each of {latents}, by name; got "
            f"{parts!r}."
        )
    point = {FREE: np.zeros(model.dimension)}
    point |= {name: np.zeros(site.shape, int) for name, site in model.discrete.items()}
    values = jax.eval_shape(
        lambda point: model.at(point, model.params, jax.random.key(0)), point
    ).values
    for name, part in parts.items():
        if part.shape() != values[name].shape:
            raise InputError(
                f"The guide must give {name!r} the shape {values[name].shape}; got {part.shape()}."
            )
    return Guide(guide.function, parameters)
