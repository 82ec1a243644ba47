"""`expectation`: a stochastic program into a function that JAX can differentiate."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jax import Array

from estimand.errors import GradientError
from estimand.gradients.estimators import Estimator, Lesson
from estimand.gradients.execution import Execution, PlanNeededError
from estimand.gradients.graph import Cost, Graph, Records, Runner, Substitute, record
from estimand.gradients.markers import limit_order
from estimand.gradients.planning import Plan, make_plan
from estimand.gradients.surrogate import surrogate
from estimand.gradients.survey import Survey, survey

State = dict[str, Any]


def expectation(program: Callable[..., Any], *, has_aux: bool = False) -> "Expectation":
    """Turn `program(g, theta, *args)` into `loss(theta, key, *args)`.

    The value of `loss` is an unbiased estimate of the expected sum of the program's costs, and its
    derivatives estimate that expectation's. It works under `jax.grad`, `jit` and `vmap`.

    With `has_aux`, `loss` returns (estimate, what the program returned). Where an estimator runs
    the program several times, that is what the first run returned.
    """
    return Expectation(program, has_aux)


@dataclass(frozen=True, eq=False)
class Expectation:
    program: Callable[..., Any]
    has_aux: bool = False
    substitute: Substitute | None = None  # Overrules the estimators that the program names.

    def __call__(self, theta: Any, key: Array, /, *args: Any, **kwargs: Any) -> Any:
        run, seed = partial(self._run, theta, args, kwargs), _seed(key)
        try:  # A program that is pathwise throughout needs no analysis, and is traced once.
            aux, records = run(Execution(seed))
            costs = [each.value.sum() for each in records.values() if isinstance(each, Cost)]
            value = sum(costs, jnp.zeros(()))
        except PlanNeededError:
            value = None
        if value is None:
            plan = make_plan(*survey(run))
            value, aux, _ = surrogate(run, plan, seed, {})
            value = _within_limits(value, plan)
        return (value, aux) if self.has_aux else value

    def init(self, theta: Any, /, *args: Any, **kwargs: Any) -> State:
        """The first state of each site whose estimator learns, by the site's name."""

        def states(token: Array) -> State:
            self._run(theta, args, kwargs, found := Survey(token))
            return found.states

        return jax.jit(states)(0)

    def with_state(
        self, theta: Any, key: Array, state: State, /, *args: Any, **kwargs: Any
    ) -> tuple[Array, Any]:
        """(estimate, next state), or with `has_aux`, (estimate, (next state, what it returned))."""
        run, seed = partial(self._run, theta, args, kwargs), _seed(key)
        plan = make_plan(*survey(run))
        if not isinstance(state, Mapping) or set(state) != plan.stateful:
            given = sorted(state) if isinstance(state, Mapping) else type(state).__name__
            raise GradientError(
                f"The state must be that of the sites {sorted(plan.stateful)}; got {given}. Start "
                "with state = loss.init(theta, *args), and pass it after the key."
            )
        state = jax.lax.stop_gradient(dict(state))
        value, aux, experience = surrogate(run, plan, seed, state)

        def squared_gradient(name: str, own: Any) -> Array:
            def estimate(theta: Any) -> Array:
                run = partial(self._run, theta, args, kwargs)
                return surrogate(run, plan, seed, state | {name: own}).value

            return optax.tree.norm(eqx.filter_grad(estimate)(as_parameters(theta)), squared=True)

        learnt = {}
        for place, rows in experience.items():
            lesson = Lesson(*rows, partial(squared_gradient, place.name))  # type: ignore[call-arg]
            learnt[place.name] = plan.sites[place].estimator.learn(state[place.name], lesson)
        learnt = jax.lax.stop_gradient(learnt)
        return _within_limits(value, plan), ((learnt, aux) if self.has_aux else learnt)

    def estimators(self, theta: Any, /, *args: Any, **kwargs: Any) -> dict[str, Estimator]:
        """The estimator that each site ends up with, by the site's name."""
        plan = make_plan(*survey(partial(self._run, theta, args, kwargs)))
        return {place.name: site.estimator for place, site in plan.sites.items()}

    def _run(self, theta: Any, args: Any, kwargs: Any, runner: Runner) -> tuple[Any, Records]:
        graph = Graph(runner, self.substitute)
        aux, records = record(lambda g: self.program(g, theta, *args, **kwargs), graph)
        return aux if self.has_aux else None, records


def _seed(key: Array) -> Array:
    """Two words, from a key of any kind."""
    is_key = eqx.is_array(key) and jnp.issubdtype(key.dtype, jax.dtypes.prng_key)
    if not (is_key and key.shape == ()) and not (eqx.is_array(key) and key.dtype == jnp.uint32):
        raise GradientError(
            f"The second argument must be one random key, such as jax.random.key(0); got {key!r}. "
            "For many keys, use jax.vmap."
        )
    words = jax.random.key_data(key)
    return words if words.shape == (2,) else jax.random.bits(key, (2,), jnp.uint32)


def as_parameters(theta: Any) -> Any:
    """With its floats as JAX arrays, and held constant under any derivative being taken of it."""

    def constant(leaf: Any) -> Any:
        real = isinstance(leaf, float) or eqx.is_inexact_array(leaf)
        return jax.lax.stop_gradient(jnp.asarray(leaf)) if real else leaf

    return jax.tree.map(constant, theta)


def _within_limits(value: Array, plan: Plan) -> Array:
    for inputs, order, message in plan.limits:
        value = limit_order(value, [value] if inputs is None else inputs, order, message)
    return value
