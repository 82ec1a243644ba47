"""The errors that estimand raises on purpose. The command line prints them without a traceback."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from numbers import Integral, Real

MAX_SEED = 2**63 - 1


class EstimandError(Exception):
    """The base of every error that carries a message for the user."""


class InputError(EstimandError, ValueError):
    """A mistake in the data or settings. It says what was wanted, what came and what to try."""


class LossyError(InputError):
    """Images that could be taken only by changing them, where nothing may be lost."""

    def __str__(self) -> str:
        conversion, cause, remedy = self.args
        return f"{conversion} would lose information: {cause}. {remedy}"


class GradientError(EstimandError, ValueError):
    """A stochastic program whose gradient would be wrong, refused before it is computed."""


class DivergedError(EstimandError, ArithmeticError):
    """Training stopped because its steps kept coming out non-finite."""


class ImproperPosteriorError(InputError):
    """A model whose posterior has no finite integral, so that no fit of it means anything."""


class UnreliableFitWarning(UserWarning):
    """A posterior that failed its checks. Its `reasons` say which, and what to try."""


def check_whole(name: str, value: object, least: int, greatest: int) -> None:
    """Refuse anything but a whole number from `least` to `greatest`."""
    if isinstance(value, bool) or not (
        isinstance(value, Integral) and least <= int(value) <= greatest
    ):
        raise InputError(
            f"{name} must be a whole number from {least:,} to {greatest:,}; got {value!r}."
        )


def check_seed(seed: object) -> None:
    check_whole("seed", seed, 0, MAX_SEED)


def check_positive(name: str, value: object) -> None:
    """Refuse anything but a number above zero, of a size that could be meant."""
    if not (isinstance(value, Real) and 0 < float(value) <= 1e9):
        raise InputError(f"{name} must be a number above 0 and at most 1e9; got {value!r}.")


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Refuse anything but one of `choices`."""
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}; got {value!r}.")


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Turn a failed import into the command that mends it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"{purpose} needs {error.name}. Install it with: pip install 'estimand[{extra}]'"
        ) from error
