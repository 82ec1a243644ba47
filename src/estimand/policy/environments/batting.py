"""A 7-joint arm that bats a ball off a tee: our re-creation of a task of Peters and Schaal's."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from estimand.acting.actions import Box
from estimand.acting.primitives import Primitive
from estimand.policy.environments.base import Environment
from estimand.policy.environments.motor import DURATION, SECONDS, STEPS, Joints

# Three joints at the shoulder, one at the elbow and three at the wrist. It points along y at 0.
AXES = (2, 0, 1, 2, 1, 0, 2)
LINKS = (0.0, 0.0, 0.35, 0.3, 0.0, 0.0, 0.55)  # Metres from each joint to the next, or to the bat.
SHOULDER_HEIGHT, REACH = 1.2, 0.08  # The bat's head touches the ball within `REACH` of its centre.
GRAVITY, BOUNCE = 9.81, 0.5
SAG = 9.0  # Joint accelerations for each metre a radian by which the joint would lower the bat.
BACKSWING = (0.9, -0.25, 0.0, 0.5, 0.0, 0.0, 0.4)
FOLLOW_THROUGH = (-0.9, 0.25, 0.0, -0.1, 0.0, 0.0, -0.2)


class Swing(NamedTuple):
    joints: Joints
    nearest: Array  # How near the bat has come to touching the ball. After a hit, 0.


@dataclass(frozen=True)
class Batting(Environment):
    """The return is the metres that the ball flies along x, less a little for effort.

    A miss costs ten times its width. The demonstration hits, but the teacher's hand bore the bat's
    weight; alone, the arm sags and swings under the ball.
    """

    actions = Box((7,))
    horizon = STEPS

    @property
    def demonstration(self) -> np.ndarray:
        """A swing of least jerk, whose middle passes through the ball."""
        time = np.linspace(0, 1, STEPS + 1)[:, None]
        done = time**3 * (10 - 15 * time + 6 * time**2)
        return (1 - done) * BACKSWING + done * FOLLOW_THROUGH

    @property
    def policy(self) -> Primitive:
        return Primitive(noise=3.0, learn_noise=False).imitating(self.demonstration, DURATION)

    def reset(self, key: Array) -> Swing:
        return Swing(Joints.at_rest(BACKSWING), jnp.ones(()))

    def step(self, state: Swing, action: Array, key: Array) -> tuple[Swing, Array, Array]:
        slopes = jax.grad(lambda q: bat(q)[2])(state.joints.positions)
        joints = state.joints.moved(action - SAG * slopes)
        ball = bat(self.demonstration[STEPS // 2])
        gap, carry = _contact(bat(state.joints.positions), bat(joints.positions), ball)
        nearest, last = jnp.minimum(state.nearest, gap), joints.time == STEPS
        reward = jnp.where((gap == 0) & (state.nearest > 0), carry, 0) - 10 * last * nearest
        return Swing(joints, nearest), reward - 1e-3 * SECONDS * jnp.sum(action**2), last

    def observe(self, state: Swing) -> Array:
        return state.joints.observed()


def bat(angles: Any) -> Any:
    """Where the bat's head is."""
    xp, point = angles.__array_namespace__(), [0.0, 0.0, 0.0]
    cosines, sines = xp.cos(angles), xp.sin(angles)
    for joint in reversed(range(7)):
        point[1] += LINKS[joint]
        a, b = (AXES[joint] + 1) % 3, (AXES[joint] + 2) % 3
        cosine, sine = cosines[joint], sines[joint]
        point[a], point[b] = (
            cosine * point[a] - sine * point[b],
            sine * point[a] + cosine * point[b],
        )
    return xp.stack([point[0], point[1], point[2] + SHOULDER_HEIGHT])


def _contact(before: Array, after: Array, ball: Any) -> tuple[Array, Array]:
    """By how much the bat misses in this step, and how far along x a hit would send the ball."""
    path, offset = after - before, ball - before
    length = jnp.linalg.norm(path) + 1e-9
    along = offset @ path / length
    gap = jnp.linalg.norm(offset - jnp.clip(along / length, 0, 1) * path) - REACH
    depth = jnp.sqrt(jnp.maximum(REACH**2 - (offset @ offset - along**2), 0))
    normal = (offset - (along - depth) / length * path) / REACH  # At the first touch.
    velocity = (1 + BOUNCE) * (path @ normal) / SECONDS * normal
    flight = (velocity[2] + jnp.sqrt(velocity[2] ** 2 + 2 * GRAVITY * ball[2])) / GRAVITY
    return jnp.maximum(gap, 0), velocity[0] * flight
