"""Environments in JAX, whose rollouts are compiled together with the updates."""

from estimand.policy.environments.base import Environment
from estimand.policy.environments.batting import Batting
from estimand.policy.environments.classic import CartPole, Pendulum
from estimand.policy.environments.lqr import Lqr
from estimand.policy.environments.motor import LeastCommand, ViaPoint

BUILT_IN: dict[str, type[Environment]] = {
    "CartPole-v1": CartPole,
    "Pendulum-v1": Pendulum,
    "lqr": Lqr,
    "least-command": LeastCommand,
    "via-point": ViaPoint,
    "batting": Batting,
}
__all__ = ["Batting", "CartPole", "Environment", "LeastCommand", "Lqr", "Pendulum", "ViaPoint"]
