"""One real run of a program: the loops become `vmap` and `scan`, and every site draws."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from estimand.gradients.estimators import Draw, Enumerate, LeaveOneOut, Pathwise, Score
from estimand.gradients.graph import Cost, Records, Request, common_types
from estimand.gradients.markers import limit_order
from estimand.gradients.places import Loop, Place
from estimand.gradients.planning import Plan
from estimand.gradients.supports import support_bounds

KEY_STRIDE = np.uint32(0x9E3779B9)  # Odd, so that it reaches every word once.


class PlanNeededError(BaseException):
    """A run without a plan met a site that does not name `Pathwise()`."""


class Visit(NamedTuple):
    """What a site records. All of it is zero in a branch that was not taken."""

    draw: Draw
    made: Array
    step: Array
    features: Any


class Override(NamedTuple):
    """Values for one site to take in place of its own, in the iterations that `mask` picks."""

    place: Place
    values: Array
    mask: Array | None


@dataclass(frozen=True)
class Execution:
    """A `Runner`. Runs that differ only in `replica`, `outcome` or `override` share their noise.

    Attributes:
        seed: The two words of a random key.
        replica: Which of the runs that `LeaveOneOut` compares this is.
        outcome: Which joint outcome of the enumerated sites. With None, they draw.
    """

    seed: Array
    plan: Plan | None = None
    state: Mapping[str, Any] = field(default_factory=dict)
    replica: ArrayLike = 0
    outcome: ArrayLike | None = None
    override: Override | None = None
    numbers: dict[Place, int] = field(default_factory=dict)

    def sample(self, request: Request) -> tuple[Array, Visit]:
        place, indices, distribution, estimator, given = request
        if self.plan is None and type(estimator) is not Pathwise:
            raise PlanNeededError
        if estimator is None:
            assert self.plan is not None
            estimator = self.plan.sites[place].estimator
        step, features = _position(request, place.scans), estimator.features()
        if place.name in self.state:
            estimator = estimator.recall(self.state[place.name], step)
        key = self._key(request, self.replica if isinstance(estimator, LeaveOneOut) else 0)

        if given is not None:
            assert isinstance(estimator, Score)
            draw = estimator.score(distribution, given)
        elif isinstance(estimator, Enumerate) and self.outcome is not None:
            draw = estimator.outcome(key, distribution, self._own_outcome(request))
        else:
            draw = estimator.draw(key, distribution)
        if draw.log_weight is not None:
            message = (
                f"At site {place.name!r}: the score function is biased where the support moves "
                f"with the parameters, as that of this {type(distribution).__name__} does. Use "
                "Pathwise() if the costs are continuous in the draw."
            )
            bounds = support_bounds(distribution)
            draw = draw._replace(log_weight=limit_order(draw.log_weight, bounds, 0, message))

        value = draw.value if estimator.pathwise else jax.lax.stop_gradient(draw.value)
        if self.override and self.override.place == place:
            _, values, mask = self.override
            value = (
                values[indices]
                if mask is None
                else jnp.where(mask[indices], values[indices], value)
            )
        made = jnp.ones(())
        return value, Visit(draw._replace(value=made), made, jnp.asarray(step), features)

    def cost(self, place: Place, cost: Cost) -> Cost:
        return cost

    def map(self, loop: Loop, body: Callable[..., Any], xs: Any) -> tuple[Any, Records]:
        return jax.vmap(body)(jnp.arange(loop.length), xs)

    def scan(
        self, loop: Loop, body: Callable[..., Any], init: Any, xs: Any
    ) -> tuple[Any, Any, Records]:
        def step(carry: Any, inputs: tuple[Array, Any]) -> tuple[Any, Any]:
            carry, *outputs = body(inputs[0], carry, inputs[1])
            return carry, outputs

        carry, (ys, records) = jax.lax.scan(step, init, (jnp.arange(loop.length), xs))
        return carry, ys, records

    def cond(
        self, pred: Array, branches: Sequence[Callable[[], tuple[Any, Records]]]
    ) -> tuple[Any, Records]:
        (first, on_true), (second, on_false) = map(jax.eval_shape, branches)
        types = common_types(first, second)

        def padded(branch: Callable[[], tuple[Any, Records]]) -> tuple[Any, Records]:
            result, records = branch()
            blank = jax.tree.map(jnp.zeros_like, on_true | on_false)
            return jax.tree.map(jnp.asarray, result, types), blank | records

        return jax.lax.cond(pred, lambda: padded(branches[0]), lambda: padded(branches[1]))

    def _key(self, request: Request, replica: ArrayLike) -> Array:
        # Threefry is a cipher, so keys that merely differ give independent streams (Salmon et al.,
        # 2011). Counting them off saves a hash for each element, which costs as much as its draw.
        # The offsets are scattered, so that they do not lead from one user's seed to the next.
        axes = list(range(len(request.indices)))
        site = np.random.SeedSequence(self.numbers.setdefault(request.place, len(self.numbers)))
        iteration = _position(request, axes) + replica * request.place.positions(axes)
        first, second = self.seed + site.generate_state(2)
        words = jnp.stack([first + jnp.uint32(iteration) * KEY_STRIDE, second])
        return jax.random.wrap_key_data(words, impl="threefry2x32")

    def _own_outcome(self, request: Request) -> ArrayLike:
        assert self.plan is not None
        digits = self.plan.enumeration.digits[request.place]
        stride = digits.stride * digits.base ** _position(request, digits.axes)
        return self.outcome // stride % digits.base


def _position(request: Request, axes: list[int]) -> Any:
    """The iteration's number, counting along these axes alone."""
    position: Any = 0
    for axis in axes:
        position = position * request.place.shape[axis] + request.indices[axis]
    return position
