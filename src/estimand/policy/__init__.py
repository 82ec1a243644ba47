"""Policy search: `train` one policy, or `compare` methods at an equal number of steps."""

from estimand.acting.actions import Box, Discrete
from estimand.acting.networks import Linear, Neural
from estimand.acting.primitives import Primitive
from estimand.policy import methods
from estimand.policy.comparing import compare
from estimand.policy.comparison import Comparison
from estimand.policy.environments import (
    Batting,
    CartPole,
    Environment,
    LeastCommand,
    Lqr,
    Pendulum,
    ViaPoint,
)
from estimand.policy.trained import Policy
from estimand.policy.training import train

__all__ = [
    "Batting",
    "Box",
    "CartPole",
    "Comparison",
    "Discrete",
    "Environment",
    "LeastCommand",
    "Linear",
    "Lqr",
    "Neural",
    "Pendulum",
    "Policy",
    "Primitive",
    "ViaPoint",
    "compare",
    "methods",
    "train",
]
