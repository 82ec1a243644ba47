"""Movements of one second, after Peters and Schaal (2008). Actions are accelerations."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from estimand.acting.actions import Box
from estimand.acting.primitives import Primitive
from estimand.policy.environments.base import Environment

STEPS, DURATION = 50, 1.0
SECONDS = DURATION / STEPS


class Joints(NamedTuple):
    positions: Array
    velocities: Array
    time: Array  # In steps.

    @classmethod
    def at_rest(cls, positions: Any) -> "Joints":
        positions = jnp.asarray(positions, float)
        return cls(positions, jnp.zeros_like(positions), jnp.zeros((), int))

    def moved(self, accelerations: Array) -> "Joints":
        velocities = self.velocities + SECONDS * accelerations
        return Joints(self.positions + SECONDS * velocities, velocities, self.time + 1)

    def observed(self) -> Array:
        return jnp.concatenate([self.positions, self.velocities, self.time[None] / STEPS])


@dataclass(frozen=True)
class LeastCommand(Environment):
    """Bring one joint from 0 to rest at `goal`, with the least squared acceleration.

    It costs the integral of that square, and 1000 times the square of each final error.
    """

    goal: float = 1.0
    actions = Box((1,))
    horizon = STEPS

    @property
    def policy(self) -> Primitive:
        return Primitive(goal=(self.goal,), duration=DURATION, noise=2.0, learn_noise=False)

    def reset(self, key: Array) -> Joints:
        return Joints.at_rest([0.0])

    def step(self, state: Joints, action: Array, key: Array) -> tuple[Joints, Array, Array]:
        state = state.moved(action)
        cost = SECONDS * jnp.sum(action**2) + 1000 * jnp.sum(self._errors(state))
        return state, -cost, state.time == STEPS

    def observe(self, state: Joints) -> Array:
        return state.observed()

    def _errors(self, state: Joints) -> Array:
        return (state.time == STEPS) * ((state.positions - self.goal) ** 2 + state.velocities**2)


@dataclass(frozen=True)
class ViaPoint(LeastCommand):
    """The same, and half way through it must be at `via`, at the same price for an error."""

    via: float = 1.5

    def _errors(self, state: Joints) -> Array:
        half_way = state.time == STEPS // 2
        return super()._errors(state) + half_way * (state.positions - self.via) ** 2
