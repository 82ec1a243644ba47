"""What rollouts bring back."""

from typing import Any, NamedTuple


class Batch(NamedTuple):
    """Arrays whose first axes are lane and time.

    Attributes:
        reached: The observation that each step led to, before any reset.
        ended: By termination or by truncation.
        live: 1 for a real step, and 0 for padding, whose reward is 0.
        returns: The whole episode's where it ended, and elsewhere 0.
    """

    observations: Any
    draws: Any
    rewards: Any
    reached: Any
    terminated: Any
    ended: Any
    live: Any
    returns: Any

    def totals(self) -> tuple[Any, Any]:
        """The return and the length of each lane, if each is one episode."""
        return self.returns.sum(axis=1), self.live.sum(axis=1)

    def rows(self) -> "Batch":
        """With lane and time as one axis."""
        return Batch(*(part.reshape(-1, *part.shape[2:]) for part in self))
