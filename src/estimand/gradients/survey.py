"""An abstract run of a program, which finds its sites and how data flows between them.

Each loop's body runs once, and both sides of each branch, so all that matters is marked at the top
level of one jaxpr. The marks stand in for what that leaves out: carries, conditions and draws.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from estimand.distributions import unwrapped
from estimand.errors import GradientError
from estimand.gradients.estimators import Draw, Enumerate, Estimator, Pathwise, Score
from estimand.gradients.estimators.choices import ANY_CHOICE
from estimand.gradients.flow import Flow, Label
from estimand.gradients.graph import Cost, Records, Request, common_types
from estimand.gradients.markers import mark
from estimand.gradients.places import Loop, Place
from estimand.gradients.supports import declares_its_gradient, fixed_range, scores_what_it_draws

NEEDS_VALUES = (
    jax.errors.ConcretizationTypeError,
    jax.errors.NonConcreteBooleanIndexError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
)


class Finding(NamedTuple):
    """What planning needs to know of a site."""

    named: Estimator | None  # Without its arrays, which belong to this run.
    continuous: bool
    differentiable: bool
    scorable: bool
    outcomes: int | None  # If it is enumerated, or may be by default.


class Survey:
    """A `Runner`. `token` is any traced value."""

    def __init__(self, token: Array) -> None:
        self.sites: dict[Place, Finding] = {}
        self.costs: list[Place] = []
        self.states: dict[str, Any] = {}
        self._token = self._conditions = token
        self._outside = token  # The world in which a given value had effects that we cannot see.

    def sample(self, request: Request) -> tuple[Array, None]:
        place, _, distribution, named, given = request
        estimator = named or Score()
        if (state := estimator.start(distribution, place.positions(place.scans))) is not None:
            self.states[place.name] = state
            estimator = estimator.recall(state, 0)

        def key() -> Array:
            return jax.random.key(0, impl="threefry2x32")

        if given is None:
            draw = jax.eval_shape(lambda: estimator.draw(key(), distribution))
            _check(draw, estimator)
            template = jnp.zeros_like(draw.value)
            sources = jax.make_jaxpr(lambda: distribution.sample(key()))().consts
            sources = (
                [*sources, *jax.tree.leaves(eqx.filter(estimator, eqx.is_array))]
                if estimator.pathwise
                else sources
            )
        else:
            template = jnp.zeros_like(given)
            sources = jax.make_jaxpr(lambda: distribution.log_prob(given))().consts
        continuous = jnp.issubdtype(template.dtype, jnp.inexact) and not distribution.is_discrete
        label = Label("site", place, fixed_range(distribution) if continuous else None)
        value = mark(template, *sources, self._conditions, self._outside, label=label)
        if given is not None:
            self._outside = mark(self._outside, value)
        if continuous and not estimator.pathwise:
            mark(distribution.log_prob(value), value, label=Label("density", place))

        choice = named is None and isinstance(unwrapped(distribution), ANY_CHOICE)
        self.sites[place] = Finding(
            eqx.filter(named, eqx.is_array, inverse=True),
            continuous,
            Pathwise().accepts(distribution) and declares_its_gradient(distribution),
            scores_what_it_draws(distribution),
            Enumerate().count(distribution) if isinstance(named, Enumerate) or choice else None,
        )
        return value, None

    def cost(self, place: Place, cost: Cost) -> None:
        mark(cost.value, self._conditions, self._outside, label=Label("cost", place))
        self.costs.append(place)

    def map(self, loop: Loop, body: Callable[..., Any], xs: Any) -> tuple[Any, Records]:
        y, _ = body(0, _one_of(xs))
        return _repeated(y, loop), {}

    def scan(
        self, loop: Loop, body: Callable[..., Any], init: Any, xs: Any
    ) -> tuple[Any, Any, Records]:
        def marked(kind: str, carry: Any) -> Any:
            leaves, structure = jax.tree.flatten((carry, self._outside))
            marks = [
                mark(leaf, self._token, label=Label(kind, (loop, at)))
                for at, leaf in enumerate(leaves)
            ]
            carry, self._outside = jax.tree.unflatten(structure, marks)
            return carry

        carry, y, _ = body(0, marked("carry in", init), _one_of(xs))
        return marked("carry out", carry), _repeated(y, loop), {}

    def cond(
        self, pred: Array, branches: Sequence[Callable[[], tuple[Any, Records]]]
    ) -> tuple[Any, Records]:
        before, self._conditions = self._conditions, mark(self._conditions, pred)
        first, second = (jax.tree.map(jnp.asarray, branch()[0]) for branch in branches)

        def either(first: Array, second: Array, dtype: Any) -> Array:
            return mark(jnp.asarray(first, dtype), second, self._conditions)

        result = jax.tree.map(either, first, second, common_types(first, second))
        self._conditions = before
        return result, {}


def survey(run: Callable[[Survey], Any]) -> tuple[Survey, Flow]:
    surveys: list[Survey] = []

    def traced(token: Array) -> None:
        surveys.append(Survey(token))
        run(surveys[-1])

    def with_values(token: Array) -> None:
        with jax.ensure_compile_time_eval():
            traced(token)

    try:
        jaxpr = jax.make_jaxpr(traced)(np.int32(0))
    except NEEDS_VALUES:  # Outside jit, Python code may look at arrays computed from constants.
        try:
            jaxpr = jax.make_jaxpr(with_values)(np.int32(0))
        except NEEDS_VALUES as error:
            raise GradientError(
                "Python code in the program needs the value of a draw or of a traced array. Use "
                "g.cond or jnp.where in place of if, g.scan in place of a loop, and a JAX array "
                "for a table that a draw indexes or a value that NumPyro compares with one."
            ) from error
    return surveys[-1], Flow(jaxpr)


def _check(draw: Any, estimator: Estimator) -> None:
    """For the sake of those who write an estimator: a wrong shape would broadcast in silence."""
    if isinstance(draw, Draw):
        terms = [term for term in (draw.log_weight, draw.correction) if term is not None]
        alternatives, coefficients = draw.alternatives, draw.coefficients
        if alternatives is None or coefficients is None:
            paired = alternatives is coefficients
        else:
            paired = (
                coefficients.ndim == 1
                and alternatives.shape == coefficients.shape + draw.value.shape
            )
        if paired and all(term.shape == () for term in terms):
            return
    raise GradientError(
        f"{type(estimator).__name__}.draw must return a Draw with a scalar log_weight and "
        f"correction, and one coefficient for each alternative; got {draw}."
    )


def _one_of(xs: Any) -> Any:
    return jax.tree.map(
        lambda x: jnp.asarray(x)[0] if len(x) else jnp.zeros_like(x, shape=x.shape[1:]), xs
    )


def _repeated(y: Any, loop: Loop) -> Any:
    return jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (loop.length, *jnp.shape(leaf))), y)
