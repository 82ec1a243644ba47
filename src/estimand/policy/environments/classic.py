"""Cart-pole and pendulum, with the constants and rules of Gymnasium's."""

import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from estimand.acting.actions import Box, Discrete
from estimand.gradients import smooth
from estimand.policy.environments.base import Environment


@dataclass(frozen=True)
class CartPole(Environment):
    """Push left or right, and earn 1 a step until the pole falls (Barto et al., 1983).

    The state is the cart's position and velocity, and then the pole's.
    """

    horizon: int = 500
    actions = Discrete(2)
    threshold = 475.0

    def reset(self, key: Array) -> Array:
        return jax.random.uniform(key, (4,), minval=-0.05, maxval=0.05)

    def step(self, state: Array, action: Array, key: Array) -> tuple[Array, float, Array]:
        mass, pole_mass, half_length, gravity, seconds = 1.1, 0.1, 0.5, 9.8, 0.02
        _, speed, angle, spin = state
        sine, cosine, lever = jnp.sin(angle), jnp.cos(angle), pole_mass * half_length / mass
        push = jnp.where(action == 1, 10.0, -10.0) / mass + lever * spin**2 * sine
        turning = (gravity * sine - cosine * push) / (4 / 3 * half_length - lever * cosine**2)
        state += seconds * jnp.stack([speed, push - lever * turning * cosine, spin, turning])
        return state, 1.0, (jnp.abs(state[0]) > 2.4) | (jnp.abs(state[2]) > math.radians(12))


@dataclass(frozen=True)
class Pendulum(Environment):
    """Swing up and balance, with too little torque to lift it. The state is angle and spin."""

    horizon: int = 200
    actions = Box((1,), -2, 2)

    def reset(self, key: Array) -> Array:
        return jax.random.uniform(key, (2,), minval=-1) * np.array([math.pi, 1], np.float32)

    def step(self, state: Array, action: Array, key: Array) -> tuple[Array, Array, bool]:
        (angle, spin), torque, seconds = state, jnp.clip(action[0], -2, 2), 0.05
        cost = _from_upright(angle) ** 2 + 0.1 * spin**2 + 0.001 * torque**2
        spin = jnp.clip(spin + seconds * (15 * jnp.sin(angle) + 3 * torque), -8, 8)
        return jnp.stack([angle + seconds * spin, spin]), -cost, False

    def observe(self, state: Array) -> Array:
        return jnp.stack([jnp.cos(state[0]), jnp.sin(state[0]), state[1]])


@smooth
def _from_upright(angle: Array) -> Array:
    return jnp.abs((angle + math.pi) % (2 * math.pi) - math.pi)
