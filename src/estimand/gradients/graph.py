"""The graph that a stochastic program draws from and charges its costs to.

It checks each call and keeps track of where it is. What the call then does is up to a `Runner`.
"""

from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import get_opaque_trace_state
from jax.typing import ArrayLike
from numpyro.distributions import Distribution

from estimand.errors import GradientError
from estimand.gradients.bounds import bounds_without_each, log_mean_exp
from estimand.gradients.estimators import Estimator, Score, Vimco
from estimand.gradients.places import Loop, Place

Records = dict[Place, Any]
Substitute = Callable[[Place, Distribution, Estimator | None], Estimator | None]


class Request(NamedTuple):
    """A call of `g.sample`, in the iteration of each enclosing loop that `indices` gives."""

    place: Place
    indices: tuple[Array, ...]
    distribution: Distribution
    estimator: Estimator | None
    value: Array | None


class Cost(NamedTuple):
    value: Array
    without_each: Array | None = None  # Of a bound: what it would be without each sample.


class Runner(Protocol):
    """Each body takes an iteration's index first, and returns its records last."""

    def sample(self, request: Request) -> tuple[Array, Any]: ...
    def cost(self, place: Place, cost: Cost) -> Any: ...
    def map(self, loop: Loop, body: Callable[..., Any], xs: Any) -> tuple[Any, Records]: ...
    def scan(
        self, loop: Loop, body: Callable[..., Any], init: Any, xs: Any
    ) -> tuple[Any, Any, Records]: ...
    def cond(
        self, pred: Array, branches: Sequence[Callable[[], tuple[Any, Records]]]
    ) -> tuple[Any, Records]: ...


class Graph:
    """What a program passed to `expectation` receives as its first argument."""

    def __init__(
        self,
        runner: Runner,
        substitute: Substitute | None = None,
        scope: Place = Place(),  # noqa: B008
        indices: tuple[Array, ...] = (),
    ) -> None:
        self._runner, self._substitute = runner, substitute
        self._scope, self._indices = scope, indices
        self._names: set[str] = set()
        self._trace = get_opaque_trace_state()
        self._in_charge = True
        self._records: Records = {}

    def sample(
        self,
        name: str,
        distribution: Distribution,
        estimator: Estimator | None = None,
        *,
        value: ArrayLike | None = None,
    ) -> Array:
        """Draw from any NumPyro distribution.

        With no estimator, the gradient is unbiased or refused. With `value`, that draw was made
        elsewhere from this same distribution, and is credited with every cost that follows it.
        """
        place = self._claim(name)
        try:
            request = self._request(place, distribution, estimator, value)
            value, self._records[place] = self._runner.sample(request)
        except GradientError as error:
            site = f"At site {place.name!r}: "
            raise GradientError(site + str(error).removeprefix(site)) from None
        return value

    def cost(self, name: str, value: ArrayLike) -> None:
        """Add `value`, summed if it is an array, to the total whose expectation is wanted."""
        place = self._claim(name)
        self._records[place] = self._runner.cost(place, Cost(jnp.sum(jnp.asarray(value, float))))

    def map(self, name: str, f: Callable[["Graph", Any], Any], xs: Any) -> Any:
        """Call `f(g, x)` for each `x` along the first axis of `xs`, and stack what it returns.

        Each element has draws of its own, which are not credited with other elements' costs.
        """
        place = self._claim(name)
        return self._map(Loop(place.path, _length("map", place, xs), "map"), f, xs)

    def scan(
        self,
        name: str,
        f: Callable[["Graph", Any, Any], tuple[Any, Any]],
        init: Any,
        xs: Any = None,
        length: int | None = None,
    ) -> tuple[Any, Any]:
        """As `jax.lax.scan`, calling `f(g, carry, x) -> (carry, y)`.

        A draw is credited with no cost of an earlier step.
        """
        place = self._claim(name)
        loop = Loop(place.path, _length("scan", place, xs, length), "scan")

        def step(index: Array, carry: Any, x: Any) -> tuple[Any, Any, Records]:
            result, records = self._within(loop, index, f, carry, x)
            return *_next_carry(place, carry, result), records

        carry, ys, records = self._runner.scan(loop, step, init, xs)
        self._records |= records
        return carry, ys

    def cond(
        self,
        name: str,
        pred: ArrayLike,
        if_true: Callable[..., Any],
        if_false: Callable[..., Any],
        *operands: Any,
    ) -> Any:
        """Call `if_true(g, *operands)` or `if_false(g, *operands)`. Only its costs count."""
        place = self._claim(name)
        if jnp.ndim(pred):
            raise GradientError(
                f"g.cond at {place.name!r} needs one truth value; got shape {jnp.shape(pred)}. "
                "To choose for each element, call it in g.map."
            )

        def branch(label: str, f: Callable[..., Any]) -> Callable[[], tuple[Any, Records]]:
            scope = place._replace(path=(*place.path, label))
            return lambda: self._call(scope, self._indices, f, *operands)

        branches = [branch("true", if_true), branch("false", if_false)]
        result, records = self._runner.cond(jnp.asarray(pred).astype(bool), branches)
        self._records |= records
        return result

    def bound(
        self, name: str, f: Callable[["Graph"], Any], num_samples: int, *, has_aux: bool = False
    ) -> Any:
        """Charge the negative importance-weighted bound on `num_samples` calls of `f(g)`.

        Each call makes its own draws and returns their log weight, or with `has_aux` a pair that
        starts with it. The cost is -log(mean(exp(log weights))). The results are returned, stacked.
        """
        place = self._claim(name)
        loop = Loop(place.path, _length("bound", place, None, num_samples), "bound")
        results = self._map(loop, lambda g, _: f(g), None)
        log_weights = results[0] if has_aux else results
        if getattr(log_weights, "shape", None) != (num_samples,) or not num_samples:
            raise GradientError(
                f"g.bound at {place.name!r} needs at least one sample, and one log weight from "
                f"each; got shapes {jax.tree.map(jnp.shape, log_weights)}. For a batch, call it "
                "in g.map."
            )
        without_each = -bounds_without_each(log_weights) if num_samples > 1 else None
        cost = Cost(-log_mean_exp(log_weights), without_each)
        self._records[place] = self._runner.cost(place, cost)
        return results

    def _request(
        self, place: Place, distribution: Any, estimator: Any, value: ArrayLike | None
    ) -> Request:
        if not isinstance(distribution, Distribution) or not isinstance(
            estimator, Estimator | None
        ):
            raise GradientError(
                f"g.sample needs a distribution and an estimator, such as Normal(0, 1) and "
                f"Pathwise(); got {distribution!r} and {estimator!r}."
            )
        if self._substitute:
            estimator = self._substitute(place, distribution, estimator)
        if value is not None:
            value, estimator = jnp.asarray(value), estimator or Score()
            if not isinstance(estimator, Score) or value.shape != distribution.shape():
                raise GradientError(
                    f"A value drawn elsewhere needs Score() and the distribution's shape, "
                    f"{distribution.shape()}; got {type(estimator).__name__} and {value.shape}. "
                    "For a batch of values, call g.sample in g.map."
                )
        if estimator is not None and not estimator.accepts(distribution):
            raise GradientError(
                f"{type(estimator).__name__} needs {estimator.needs}; got "
                f"{type(distribution).__name__}. Name no estimator, or use LeaveOneOut()."
            )
        if isinstance(estimator, Vimco) and place.bound_axis is None:
            raise GradientError(
                "Vimco needs to be inside g.bound, with two samples or more. Use LeaveOneOut()."
            )
        return Request(place, self._indices, distribution, estimator, value)

    def _map(self, loop: Loop, f: Callable[..., Any], xs: Any) -> Any:
        ys, records = self._runner.map(loop, lambda index, x: self._within(loop, index, f, x), xs)
        self._records |= records
        return ys

    def _within(self, loop: Loop, index: Array, f: Any, *args: Any) -> tuple[Any, Records]:
        scope = Place(loop.path, (*self._scope.loops, loop))
        return self._call(scope, (*self._indices, index), f, *args)

    def _call(
        self, scope: Place, indices: tuple[Array, ...], f: Callable[..., Any], /, *args: Any
    ) -> tuple[Any, Records]:
        self._in_charge = False
        try:
            return record(
                lambda g: f(g, *args), Graph(self._runner, self._substitute, scope, indices)
            )
        finally:
            self._in_charge = True

    def _claim(self, name: str) -> Place:
        if not isinstance(name, str):
            raise GradientError(f"The first argument must be a name, such as 'z'; got {name!r}.")
        if not self._in_charge:
            raise GradientError(
                f"{name!r} uses the outer graph inside g.map, g.scan, g.cond or g.bound, or an "
                "inner one outside. Use the one that the function receives as its first argument."
            )
        if get_opaque_trace_state() != self._trace:
            raise GradientError(
                f"{name!r} is inside a JAX transformation (vmap, scan, cond, jit or grad) that the "
                "graph cannot see, where draws would be shared or lost. Use g.map for a batch, "
                "g.scan for a loop or g.cond for a branch, or move the call outside."
            )
        if name in self._names:
            raise GradientError(f"The name {name!r} is used twice. Give each site its own.")
        self._names.add(name)
        return Place((*self._scope.path, name), self._scope.loops)


def record(program: Callable[[Graph], Any], graph: Graph) -> tuple[Any, Records]:
    """What the program returns on a new graph, and what the runner recorded at each place."""
    result = program(graph)
    graph._in_charge = False
    return result, graph._records


def common_types(first: Any, second: Any) -> Any:
    """The types that the results of two branches are both cast to."""
    shapes = [jax.tree.map(jnp.shape, result) for result in (first, second)]
    if not _alike(first, second) or shapes[0] != shapes[1]:
        raise GradientError(
            f"The branches of g.cond must return the same shapes; got {shapes[0]} and {shapes[1]}."
        )
    return jax.tree.map(jnp.result_type, first, second)


def _alike(first: Any, second: Any) -> bool:
    return len({jax.tree.structure(first), jax.tree.structure(second)}) == 1


def _length(kind: str, place: Place, xs: Any, length: Any = None) -> int:
    lengths: list[Any] = [(*jnp.shape(leaf), None)[0] for leaf in jax.tree.leaves(xs)]
    lengths += [] if length is None else [length]
    fixed = all(isinstance(each, Integral) and int(each) >= 0 for each in lengths)
    if not fixed or len(set(lengths)) != 1:
        given = "" if length is None else f" and length {length!r}"
        raise GradientError(
            f"g.{kind} at {place.name!r} needs arrays with one shared first axis, of a fixed "
            f"length; got shapes {jax.tree.map(jnp.shape, xs)}{given}. To repeat a program, "
            "pass jnp.arange(n)."
        )
    return int(lengths[0])


def _next_carry(place: Place, carry: Any, result: Any) -> tuple[Any, Any]:
    is_pair = isinstance(result, tuple | list) and len(result) == 2
    if not is_pair or not _alike(result[0], carry):
        raise GradientError(
            f"The function of g.scan at {place.name!r} must return (carry, y), with a carry like "
            f"{jax.tree.map(jnp.shape, carry)}; got {jax.tree.map(jnp.shape, result)}."
        )

    def like(old: Array, new: ArrayLike) -> ArrayLike:
        # Whether a draw is an integer depends on its estimator, which should not break a program.
        widens = jnp.issubdtype(jnp.result_type(old), jnp.floating)
        whole = not jnp.issubdtype(jnp.result_type(new), jnp.inexact)
        return jnp.asarray(new).astype(jnp.result_type(old)) if widens and whole else new

    return jax.tree.map(like, carry, result[0]), result[1]
