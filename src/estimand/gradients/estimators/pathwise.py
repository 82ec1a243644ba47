"""The reparameterisation gradient."""

import math

import jax.numpy as jnp
from jax import Array
from numpyro.distributions import Distribution

from estimand.gradients.estimators.base import Draw, Estimator


class Pathwise(Estimator):
    """Differentiate through the draw itself (Kingma and Welling, 2014).

    Gamma, Beta, Dirichlet and Student-t draws are differentiated implicitly (Figurnov et al.,
    2018). Unbiased, and usually of the lowest variance, if the costs are continuous in the draw.
    By naming it you vouch for that: through a comparison or a rounding it misses the jump.
    """

    order = math.inf
    pathwise = True
    needs = "a draw that is differentiable in its parameters"

    def accepts(self, distribution: Distribution) -> bool:
        return distribution.has_rsample and not distribution.is_discrete

    def draw(self, key: Array, distribution: Distribution) -> Draw:
        return Draw(jnp.asarray(distribution.rsample(key)))
