"""A NumPyro model, unchanged, as a `Model`."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jax import Array
from jax.scipy.stats import norm
from numpyro import handlers
from numpyro.distributions import Unit, biject_to, constraints
from numpyro.distributions.util import sum_rightmost
from numpyro.infer.util import compute_log_probs

from estimand.errors import InputError
from estimand.gradients.supports import element_support, is_unbounded
from estimand.inference.model import Continuous, Discrete, Evaluation, Model, Point

Site = dict[str, Any]


def from_numpyro(function: Callable[..., Any], data: Mapping[str, Any]) -> Model:
    try:
        inspect.signature(function).bind(**data)
    except TypeError as error:
        raise InputError(
            f"data must hold the model's arguments by name; it does not fit them: {error}. For a "
            "plain log density, pass init, as in es.fit(f, init={'w': jnp.zeros(3)})."
        ) from None
    continuous: dict[str, Continuous] = {}
    discrete: dict[str, Discrete] = {}
    batch_sizes: dict[str, int] = {}

    def placeholder(site: Site) -> Any:
        if site["type"] == "plate" and site["value"] is None:
            batch_sizes[site["name"]] = site["args"][1]
            return _rows(site, None)
        if site["type"] == "param" and site["args"] and isinstance(site["args"][0], np.ndarray):
            return jnp.asarray(site["args"][0])  # As in training, where a draw can index it.
        if not _is_latent(site):
            return None
        if site["fn"].support.is_discrete:
            return jnp.zeros(_shape(site), int)
        transform = biject_to(site["fn"].support)
        return transform(jnp.zeros(transform.inverse_shape(_shape(site))))

    def discover() -> dict[str, Any]:
        seeded = handlers.seed(function, 0)
        trace = handlers.trace(handlers.substitute(seeded, substitute_fn=placeholder))
        sites = trace.get_trace(**data)
        for name, site in sites.items():
            if _is_latent(site) and site["fn"].support.is_discrete:
                discrete[name] = _discrete(site)
            elif _is_latent(site):
                shape = biject_to(site["fn"].support).inverse_shape(jnp.shape(site["value"]))
                continuous[name] = Continuous.within(site["fn"].support, shape)
        params = {name: site for name, site in sites.items() if site["type"] == "param"}
        return {name: _of_param(site).inv(site["value"]) for name, site in params.items()}

    def evaluate(free: dict[str, Any], given: Point, key: Array | None) -> Evaluation:
        rows: dict[str, Array] = {}

        def value(site: Site) -> Any:
            name = site["name"]
            if site["type"] == "plate" and name in batch_sizes:
                own = (
                    None if key is None else jax.random.fold_in(key, list(batch_sizes).index(name))
                )
                return rows.setdefault(name, _rows(site, own))
            if site["type"] == "param":
                return _of_param(site)(free[name])
            if _is_latent(site) and name in given:
                return _in_batch(given[name], site, rows, site["fn"].event_dim)
            if _is_latent(site):
                return _constrained(free[name], site, {} if key is None else rows)
            return None

        model = handlers.substitute(handlers.seed(function, 0), substitute_fn=value)
        terms, trace = compute_log_probs(model, (), dict(data), {}, sum_log_prob=False)
        for name in filter(lambda name: name.endswith("_unobserved"), continuous.keys() & free):
            # obs_mask leaves a latent with no density in the place of each value that was seen.
            dummies = sum_rightmost(norm.logpdf(free[name]), trace[name]["fn"].event_dim)
            if dummies.shape == terms[name].shape:
                terms[name] = jnp.where(terms[name] == 0, dummies, terms[name])

        def values(wanted: Callable[[Site], bool]) -> dict[str, Any]:
            return {name: site["value"] for name, site in trace.items() if wanted(site)}

        return Evaluation(
            terms,
            values(lambda site: _is_latent(site) or site["type"] == "deterministic"),
            values(lambda site: site["type"] == "param"),
            values(lambda site: site["type"] == "sample" and site["is_observed"]),
        )

    params = jax.jit(discover)() if jax.eval_shape(discover) else {}
    if not continuous and not discrete:
        raise InputError(
            "The model has no latent site: every numpyro.sample in it is observed, or there is "
            "none. For a plain log density, pass init, as in es.fit(f, init={'w': jnp.zeros(3)})."
        )
    params = jax.tree.map(lambda leaf: np.asarray(leaf, float), params)
    return Model(evaluate, continuous, discrete, params, subsampled=bool(batch_sizes))


def simulate(
    function: Callable[..., Any], data: Mapping[str, Any], known: Mapping[str, Any], key: Array
) -> dict[str, Array]:
    """Every site that is not `known`, with those that the model observes drawn afresh."""

    def afresh(site: Site) -> Any:
        if site["type"] == "plate" and site["value"] is None:
            return _rows(site, None)
        if site["type"] == "sample" and site["is_observed"] and not isinstance(site["fn"], Unit):
            observed = jnp.shape(site["value"])[: jnp.ndim(site["value"]) - site["fn"].event_dim]
            site["fn"] = site["fn"].expand(jnp.broadcast_shapes(observed, site["fn"].batch_shape))
            site["is_observed"], site["value"], site["kwargs"]["sample_shape"] = False, None, ()
        elif site["name"] in known:
            value, step = known[site["name"]], site.get("infer", {}).get("_scan_current_index")
            if not _is_latent(site) or step is not None or jnp.shape(value) == _shape(site):
                return value  # One of another shape belonged to other rows, and is drawn anew.
        return None

    model = handlers.substitute(function, substitute_fn=afresh)
    return {
        name: site["value"]
        for name, site in handlers.trace(handlers.seed(model, key)).get_trace(**data).items()
        if name not in known and (site["type"] == "deterministic" or _is_latent(site))
    }


def _constrained(free: Array, site: Site, rows: dict[str, Array]) -> Array:
    transform, shape = biject_to(site["fn"].support), _shape(site)
    step = site["infer"].get("_scan_current_index")
    if step is not None:  # Inside NumPyro's scan, the values of all the steps are stacked.
        free = free[step]
    extra = len(transform.inverse_shape(shape)) - len(shape)
    free = _in_batch(free, site, rows, site["fn"].event_dim + extra)
    value = transform(free)
    if not is_unbounded(site["fn"].support):
        log_det = transform.log_abs_det_jacobian(free, value)
        spare = jnp.ndim(log_det) - jnp.ndim(value) + site["fn"].event_dim
        numpyro.factor(f"the transform of {site['name']}", sum_rightmost(log_det, spare))
    return value


def _in_batch(value: Array, site: Site, rows: dict[str, Array], event_dim: int) -> Array:
    for frame in site["cond_indep_stack"]:
        if frame.name in rows:
            value = jnp.take(value, rows[frame.name], frame.dim - event_dim)
    return value


def _rows(plate: Site, key: Array | None) -> Array:
    size, batch = plate["args"]
    if key is not None:  # With replacement, which takes no time that grows with the data.
        return jax.random.randint(key, (batch,), 0, size)
    plate["args"] = size, size
    return jnp.arange(size)


def _discrete(site: Site) -> Discrete:
    support, shape = element_support(site["fn"].support), jnp.shape(site["value"])
    if isinstance(support, type(constraints.boolean)):
        return Discrete(shape, 0, 2)
    lowest, highest = (getattr(support, end, None) for end in ("lower_bound", "upper_bound"))
    traced = any(isinstance(end, jax.core.Tracer) for end in (lowest, highest))
    if lowest is None or traced:
        raise InputError(
            f"The latent site {site['name']!r} must take whole numbers within fixed limits, as a "
            f"Bernoulli, Categorical, Binomial or Poisson one does; its support is {support}. "
            "Give the limits as plain numbers, or sum it out in the model."
        )
    lowest = int(np.min(lowest))
    return Discrete(shape, lowest, None if highest is None else int(np.max(highest)) - lowest + 1)


def _is_latent(site: Site) -> bool:
    return site["type"] == "sample" and not site["is_observed"]


def _shape(site: Site) -> tuple[int, ...]:
    return site["fn"].shape(site["kwargs"].get("sample_shape", ()))


def _of_param(site: Site) -> Any:
    return biject_to(site["kwargs"].get("constraint", constraints.real))
