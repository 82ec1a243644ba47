"""Whatever the user calls an environment, opened and checked."""

from collections import OrderedDict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np

from estimand.acting.actions import Actions, Box, Discrete
from estimand.acting.observations import Layout, Numbers, Parts
from estimand.errors import InputError, check_whole, needs_extra
from estimand.policy.environments import BUILT_IN, Environment
from estimand.training.compiling import seeded_key

if TYPE_CHECKING:
    from estimand.acting.hosting import Hosted

MAX_HORIZON, MAX_OBSERVATION = 1_000_000, 10_000


@dataclass(frozen=True)
class Task:
    """Either `environment`, in JAX, or `hosted`, in Gymnasium.

    Attributes:
        source: What opens it again, if that can be stored: an id or a built-in environment.
    """

    name: str
    observations: Layout
    actions: Actions
    horizon: int
    threshold: float | None
    source: str | Environment | None
    environment: Environment | None = None
    hosted: "Hosted | None" = None

    def __post_init__(self) -> None:
        check_whole("horizon", self.horizon, 1, MAX_HORIZON)
        if self.threshold is not None:
            object.__setattr__(self, "threshold", float(self.threshold))
        if self.observations.size > MAX_OBSERVATION:
            raise InputError(
                f"An observation may have up to {MAX_OBSERVATION:,} numbers, and {self.name}'s has "
                f"{self.observations.size:,}. These policies are not for images: pass features."
            )

    def in_jax(self, method: str) -> Environment:
        if self.environment is None:
            raise InputError(
                f"{method} needs an environment in JAX, such as Pendulum-v1 or lqr; {self.name} "
                "runs in Gymnasium. Try trpo."
            )
        return self.environment


@contextmanager
def open_task(source: Any, horizon: int | None = None) -> Iterator[Task]:
    if horizon is not None:
        check_whole("horizon", horizon, 1, MAX_HORIZON)
    if isinstance(source, str):
        source = {name.lower(): kind for name, kind in BUILT_IN.items()}.get(source.lower(), source)
    make = source if callable(source) and not isinstance(source, Environment) else None
    opened = make() if make else source
    if isinstance(opened, Environment):
        yield _in_jax(opened, horizon)
        return
    with needs_extra("policy", f"An environment other than {', '.join(BUILT_IN)}"):
        from estimand.acting.hosting import by_id, host
    named = isinstance(opened, str)
    with closing(by_id(opened, horizon) if named else host(opened, make, horizon)) as hosted:
        facts = hosted.observations, hosted.actions, hosted.horizon, hosted.threshold
        yield Task(hosted.name, *facts, opened if named else None, hosted=hosted)


def _in_jax(environment: Any, horizon: int | None) -> Task:
    kind = type(environment)
    name = next((name for name, own in BUILT_IN.items() if own is kind), kind.__name__)
    actions = getattr(environment, "actions", None)
    horizon = horizon or getattr(environment, "horizon", None)
    if not isinstance(actions, Discrete | Box) or horizon is None:
        raise InputError(
            f"{name} needs the attributes actions, an es.policy.Discrete or Box, and horizon; got "
            f"{actions!r} and {horizon!r}."
        )
    built_in = kind in BUILT_IN.values()
    usual = getattr(kind if built_in else environment, "horizon", horizon)
    threshold = environment.threshold if horizon == usual else None
    if built_in and "horizon" in [field.name for field in fields(environment)]:
        environment = replace(environment, horizon=horizon)

    def first_step(key: jax.Array) -> Any:
        state = jax.tree.map(jnp.asarray, environment.reset(key))
        action = actions.start if isinstance(actions, Discrete) else np.zeros(actions.shape, "f4")
        outcome = environment.step(state, jnp.asarray(action), key)
        if not isinstance(outcome, tuple | list) or len(outcome) != 3:
            raise InputError(
                f"{name}.step must give (state, reward, terminated); got {outcome!r:.200}. The "
                "horizon does the truncating."
            )
        return environment.observe(state)

    seen, source = jax.eval_shape(first_step, seeded_key(0)), environment if built_in else None
    return Task(name, _layout(seen), actions, horizon, threshold, source, environment)


def _layout(seen: Any) -> Layout:
    """In the order of JAX's leaves, which is how `observe` flattens them."""
    if isinstance(seen, dict | tuple | list):
        parts: Any = seen.items() if isinstance(seen, dict) else enumerate(seen)
        parts = parts if isinstance(seen, OrderedDict) else sorted(parts)
        return Parts(tuple((key, _layout(part)) for key, part in parts))
    if not hasattr(seen, "shape"):
        raise InputError(
            f"observe must give an array, or a dict or tuple of them; got {type(seen).__name__}."
        )
    return Numbers(seen.shape)


def observe(environment: Environment, state: Any) -> jax.Array:
    parts = jax.tree.leaves(environment.observe(state))
    return jnp.concatenate([jnp.ravel(part) for part in parts], dtype=jnp.float32)
