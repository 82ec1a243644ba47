"""From an observation to an action."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from estimand.acting.actions import Actions, Discrete
from estimand.acting.networks import Form, Weights
from estimand.acting.observations import Layout

MAX_DEVIATIONS = 10.0


class Scaling(NamedTuple):
    """The moments of every observation so far."""

    mean: Any
    variance: Any
    count: Any

    @classmethod
    def empty(cls, size: int) -> "Scaling":
        return cls(np.zeros(size, np.float32), np.ones(size, np.float32), np.zeros((), np.float32))

    def applied(self, x: Any) -> Any:
        xp, x = x.__array_namespace__(), (x - self.mean) / (self.variance + 1e-12) ** 0.5
        return xp.minimum(xp.maximum(x, -MAX_DEVIATIONS), MAX_DEVIATIONS)

    def joined_by(self, rows: Any, live: Any) -> "Scaling":
        """With the `rows` that are `live`."""
        added = live.sum()
        shares = (live / added)[:, None]
        # From the first row, so that a constant has no variance at all, whatever the rounding.
        offsets = rows - rows[:1]
        mean = (shares * offsets).sum(axis=0)
        variance = (shares * (offsets - mean[None]) ** 2).sum(axis=0)
        new, shift = added / (self.count + added), rows[0] + mean - self.mean
        variance = (1 - new) * (self.variance + new * shift**2) + new * variance
        return Scaling(self.mean + new * shift, variance, self.count + added)


class Actor(NamedTuple):
    """All that a policy learns."""

    weights: Weights
    scaling: Scaling

    @property
    def size(self) -> int:
        """How many weights it has."""
        return sum(part.size for part in self.weights.values())


@dataclass(frozen=True)
class Agent:
    """All of a policy that is fixed. Its methods take flattened observations."""

    form: Form
    observations: Layout
    actions: Actions

    @property
    def discrete(self) -> bool:
        return isinstance(self.actions, Discrete)

    def start(self, rng: np.random.Generator) -> Actor:
        weights = self.form.start(rng, self.observations.size, self.actions.size)
        if self.form.learn_noise and not self.discrete:
            weights["log_noise"] = np.zeros(self.actions.size, np.float32)
        return Actor(weights, Scaling.empty(self.observations.size))

    def output(self, actor: Actor, x: Any) -> Any:
        x = actor.scaling.applied(x) if self.form.normalise else x
        return self.form.output(actor.weights, x)

    def deviation(self, actor: Actor) -> Any:
        logs = actor.weights.get("log_noise", np.zeros(self.actions.size, np.float32))
        return self.form.noise * logs.__array_namespace__().exp(logs)

    def draw(self, actor: Actor, x: Any, noise: Any = None) -> Any:
        """The likeliest choice; or a random one, given standard Gumbel or normal `noise`.

        It is this, before any clipping, that has the policy's distribution.
        """
        output = self.output(actor, x)
        if noise is not None:
            output = output + (noise if self.discrete else self.deviation(actor) * noise)
        return output.argmax(axis=-1) if self.discrete else output

    def action(self, draw: Any) -> Any:
        if isinstance(self.actions, Discrete):
            return draw + self.actions.start
        return self.actions.clipped(
            draw if self.form.in_own_units else self.actions.stretched(draw)
        )
