"""The protocol of an environment that is written in JAX."""

from abc import ABC, abstractmethod
from typing import Any

from jax import Array
from jax.typing import ArrayLike

from estimand.acting.actions import Actions


class Environment(ABC):
    """Pure functions of one episode, whose state is any pytree of arrays.

    Attributes:
        actions: A `Discrete` or a `Box`.
        horizon: After this many steps an episode is truncated. That is no termination: the
            methods with a critic still count what would have followed.
        policy: The form that suits it, if there is one: "linear", "neural" or a value.
        threshold: The mean return at which it counts as solved, if there is one.
    """

    actions: Actions
    horizon: int
    policy: Any = None
    threshold: float | None = None

    @abstractmethod
    def reset(self, key: Array) -> Any:
        """A first state."""

    @abstractmethod
    def step(self, state: Any, action: Array, key: Array) -> tuple[Any, ArrayLike, ArrayLike]:
        """The next state, the reward, and whether the episode has terminated."""

    def observe(self, state: Any) -> Any:
        """What the policy sees: an array, or a dict or tuple of them."""
        return state
