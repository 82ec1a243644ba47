"""A plain log density over a pytree, in JAX or in NumPy, as a `Model`."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.distributions import biject_to
from numpyro.distributions.constraints import Constraint, real
from numpyro.distributions.transforms import IdentityTransform

from estimand.errors import InputError, check_whole
from estimand.gradients.survey import NEEDS_VALUES
from estimand.inference.model import FREE, Continuous, Evaluation, Model, Point

DEFAULT_BATCH = 256


def from_density(
    log_density: Callable[..., Any],
    init: Any,
    data: Mapping[str, Any],
    *,
    constraints: Mapping[str, Constraint] | None = None,
    point_estimates: Collection[str] = (),
    log_likelihood: Callable[..., Any] | None = None,
    batch_size: int | None = None,
) -> Model:
    """With `log_likelihood`, `log_density` is the prior, and the data go to the former by rows."""
    leaves, structure = jax.tree.flatten_with_path(init, is_leaf=_is_list_of_numbers)
    start = {_name(path): _as_numbers(_name(path), leaf) for path, leaf in leaves}
    constraints = dict(constraints or {})
    if unknown := (set(constraints) | set(point_estimates)) - set(start):
        raise InputError(f"init holds {list(start)}, and has no {sorted(unknown, key=str)}.")
    transforms = {name: _transform(name, constraints.get(name), start[name]) for name in start}
    free_start = {name: np.asarray(transforms[name].inv(value)) for name, value in start.items()}
    rows = _count_rows(data, log_likelihood, batch_size)

    def evaluate(wrap: Any, free: dict[str, Any], given: Point, key: Array | None) -> Evaluation:
        values = {
            name: given[name] if name in given else transforms[name](free[name]) for name in start
        }
        tree = jax.tree.unflatten(structure, values.values())
        terms = {"the log density": wrap(log_density, tree, **({} if log_likelihood else data))}
        if jnp.shape(terms["the log density"]) not in ((), (1,)):
            raise InputError(
                f"The log density must return one number; got shape "
                f"{jnp.shape(terms['the log density'])}. Sum it."
            )
        if log_likelihood and key is None:
            terms["the log likelihood"] = wrap(log_likelihood, tree, **data)
        elif log_likelihood and key is not None:
            chosen = jax.random.randint(key, (batch_size or DEFAULT_BATCH,), 0, rows)
            batch = jax.tree.map(lambda column: jnp.asarray(column)[chosen], dict(data))
            terms["the log likelihood"] = wrap(log_likelihood, tree, **batch) * rows / len(chosen)
        for name in sorted(constraints.keys() - given.keys() - set(point_estimates)):
            log_det = transforms[name].log_abs_det_jacobian(free[name], values[name])
            terms[f"the transform of {name}"] = log_det
        params = {name: values.pop(name) for name in point_estimates}
        return Evaluation(terms, values, params, {})

    latent = {name: value for name, value in free_start.items() if name not in point_estimates}
    if not sum(value.size for value in latent.values()):
        raise InputError(f"init must hold at least one number that has a posterior; got {init!r}.")
    model = Model(
        partial(evaluate, lambda function, tree, /, **data: function(tree, **data)),
        {
            name: Continuous.within(constraints.get(name, real), value.shape)
            for name, value in latent.items()
        },
        params={name: free_start[name] for name in point_estimates},
        start=np.concatenate([value.ravel() for value in latent.values()]),
        subsampled=log_likelihood is not None and rows > (batch_size or DEFAULT_BATCH),
    )
    try:
        jax.eval_shape(model.log_density, {FREE: model.start}, model.params)
    except NEEDS_VALUES as error:
        if point_estimates:
            raise InputError(
                "Point estimates need a gradient. Write the density in JAX."
            ) from error
        log_density(
            jax.tree.unflatten(structure, start.values()), **({} if log_likelihood else data)
        )
        return replace(
            model, evaluate=partial(evaluate, _outside_jax), differentiable=False, subsampled=False
        )
    return model


def _outside_jax(function: Callable[..., Any], tree: Any, /, **data: Any) -> Array:
    """Call a NumPy function from compiled code.

    The thread that runs a callback rounds to float32, so the numbers cross as pairs of words.
    """
    leaves, structure = jax.tree.flatten(tree)
    shapes, ends = [leaf.shape for leaf in leaves], np.cumsum([leaf.size for leaf in leaves])

    def one(row: np.ndarray) -> float:
        parts = (
            part.reshape(shape)[()]
            for part, shape in zip(np.split(row, ends), shapes, strict=False)
        )
        try:
            return np.sum(function(jax.tree.unflatten(structure, parts), **data))
        except (ArithmeticError, ValueError):  # As math.log and cholesky raise, far from the mass.
            return np.nan

    def many(words: Array) -> np.ndarray:
        rows = np.array(words).view(np.float64).reshape(-1, ends[-1])
        with np.errstate(all="ignore"):
            results = np.array([one(row) for row in rows], np.float64)
        return results.view(np.uint32).reshape(*words.shape[:-2], 2)

    flat = jax.lax.stop_gradient(jnp.concatenate([leaf.ravel() for leaf in leaves]))
    words = jax.lax.bitcast_convert_type(flat.astype(jnp.float64), jnp.uint32)
    result = jax.ShapeDtypeStruct((2,), jnp.uint32)
    result = jax.pure_callback(many, result, words, vmap_method="expand_dims")
    return jax.lax.bitcast_convert_type(result, jnp.float64)


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".") or "x"


def _is_list_of_numbers(node: Any) -> bool:
    return isinstance(node, list) and all(isinstance(each, int | float) for each in node)


def _as_numbers(name: str, leaf: Any) -> np.ndarray:
    value = np.asarray(leaf)
    if value.dtype.kind not in "biuf" or not np.isfinite(value).all():
        raise InputError(f"init must hold finite real numbers; {name!r} is {leaf!r}.")
    return value.astype(np.float64)


def _transform(name: str, constraint: Any, value: np.ndarray) -> Any:
    if constraint is None:
        return IdentityTransform()
    if not isinstance(constraint, Constraint) or constraint.is_discrete:
        raise InputError(
            f"The constraint on {name!r} must be a continuous one of NumPyro's, such as "
            f"numpyro.distributions.constraints.positive; got {constraint!r}."
        )
    transform = biject_to(constraint)
    if not np.all(constraint(value)) or not np.isfinite(transform.inv(value)).all():
        raise InputError(f"init[{name!r}] must lie strictly within {constraint}; got {value}.")
    return transform


def _count_rows(data: Mapping[str, Any], log_likelihood: Any, batch_size: int | None) -> int:
    if log_likelihood is None:
        if batch_size is not None:
            raise InputError("batch_size needs a log_likelihood, which takes the data by rows.")
        return 0
    if batch_size is not None:
        check_whole("batch_size", batch_size, 1, 10**9)
    lengths = {np.shape(column)[:1] for column in jax.tree.leaves(dict(data))}
    if len(lengths) != 1 or lengths <= {(), (0,)}:
        raise InputError(
            "With a log_likelihood, data must hold arrays with a row for each observation; got "
            f"shapes {jax.tree.map(np.shape, dict(data))}. Bind the others with functools.partial."
        )
    return lengths.pop()[0]
