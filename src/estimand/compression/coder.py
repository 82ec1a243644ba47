"""A stack of compressed symbols.

A symbol is coded as the answers to questions that halve its range. That takes its distribution
function at eight points where a table would take 256, and no symbol is too unlikely to code.
"""

import hashlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from estimand.compression.stacks import WHOLE, Stack


class Symbols(NamedTuple):
    """The distributions of `size` independent symbols, each a whole number below `levels`.

    `below(edges, rows)` gives the probability that each of those symbols is under its edge.
    """

    size: int
    levels: int
    below: Callable[[np.ndarray, np.ndarray], np.ndarray]
    zero_first: bool = False  # Whether to begin by asking for 0, which is most of many images.


class Coder:
    def __init__(self, words: np.ndarray) -> None:
        self._stack = Stack(words)
        self._untouched = self._stack.depth  # The words at the bottom that no pop has reached.

    @classmethod
    def on_noise(cls, words: int) -> "Coder":
        """Bits-back coding pops before it has pushed. What it takes from here it must store."""
        noise = hashlib.shake_128(b"estimand").digest(4 * words)
        return cls(np.frombuffer(noise, "<u4").astype(np.uint32) | 1)

    @property
    def words(self) -> np.ndarray:
        return self._stack.words[self._untouched :]

    def push(self, distribution: Symbols, symbols: np.ndarray) -> None:
        symbols, asked = symbols.ravel(), []

        def answer(edges: np.ndarray, rows: np.ndarray, noes: np.ndarray) -> np.ndarray:
            asked.append((symbols.take(rows) >= edges, noes))
            return asked[-1][0]

        _narrow(distribution, answer)
        for answers, noes in reversed(asked):
            self._stack.push(answers, noes)

    def pop(self, distribution: Symbols) -> np.ndarray:
        symbols = _narrow(distribution, lambda _, __, noes: self._stack.pop(noes))
        self._untouched = min(self._untouched, self._stack.depth)
        return symbols


def _narrow(distribution: Symbols, answer: Callable[..., np.ndarray]) -> np.ndarray:
    """Ask of each symbol whether it reaches the middle of its range, until all are known."""
    size, levels, below, zero_first = distribution
    symbols = np.zeros(size, np.int32)
    rows: np.ndarray = np.arange(size * (levels > 1))
    low, high = np.tile(np.array([[0], [levels]], np.int32), len(rows))
    under, upto = np.zeros(len(rows)), np.ones(len(rows))
    while len(rows):
        edges, zero_first = low + 1 if zero_first else (low + high) >> 1, False
        middle = below(edges, rows)
        reaches = answer(edges, rows, _frequencies(middle - under, upto - under))
        low, high = np.where(reaches, edges, low), np.where(reaches, high, edges)
        under, upto = np.where(reaches, middle, under), np.where(reaches, upto, middle)
        if len(unknown := np.flatnonzero(high - low > 1)) < len(rows):
            symbols[rows] = low
            rows, low, high = rows.take(unknown), low.take(unknown), high.take(unknown)
            under, upto = under.take(unknown), upto.take(unknown)
    return symbols


def _frequencies(no: np.ndarray, either: np.ndarray) -> np.ndarray:
    """The share of `WHOLE` that "no" gets, rounded."""
    share = (no + 1e-18) / (np.abs(either) + 2e-18)  # Far out in a tail, the odds are even.
    return np.rint(share * WHOLE).clip(2, WHOLE - 2)
