"""Answers of yes or no on a stack of 32-bit words, by rANS (Duda, 2013).

Each question comes with the frequency of "no", out of `WHOLE`. The two stacks give the same words.
The plain one defines the format, and serves the Pythons for which constriction has no build.
"""

from importlib.util import find_spec

import numpy as np

WHOLE = 1 << 24


class PlainStack:
    """`depth` counts the words below the state, which holds the top two."""

    def __init__(self, words: np.ndarray) -> None:
        self._below, self._state = words[:-2].tolist(), 0
        for word in words[:-3:-1].tolist():
            self._state = self._state << 32 | word

    @property
    def depth(self) -> int:
        return len(self._below)

    @property
    def words(self) -> np.ndarray:
        top = np.trim_zeros([self._state & 0xFFFFFFFF, self._state >> 32], "b")
        return np.array([*self._below, *top], np.uint32)

    def push(self, answers: np.ndarray, noes: np.ndarray) -> None:
        state = self._state
        for yes, no in zip(answers[::-1].tolist(), noes[::-1].astype(int).tolist(), strict=True):
            frequency, start = (WHOLE - no, no) if yes else (no, 0)
            if state >> 40 >= frequency:
                self._below.append(state & 0xFFFFFFFF)
                state >>= 32
            state = state // frequency * WHOLE + state % frequency + start
        self._state = state

    def pop(self, noes: np.ndarray) -> np.ndarray:
        state, answers = self._state, []
        for no in noes.astype(int).tolist():
            rest, place = divmod(state, WHOLE)
            answers.append(yes := place >= no)
            state = rest * (WHOLE - no) + place - no if yes else rest * no + place
            if state < 1 << 32 and self._below:
                state = state << 32 | self._below.pop()
        self._state = state
        return np.array(answers, bool)


class QuickStack:
    def __init__(self, words: np.ndarray) -> None:
        from constriction import stream

        self._coder = stream.stack.AnsCoder(words)
        self._question = stream.model.Bernoulli(perfect=False)

    @property
    def depth(self) -> int:
        return self._coder.pos()[0]

    @property
    def words(self) -> np.ndarray:
        return self._coder.get_compressed()

    def push(self, answers: np.ndarray, noes: np.ndarray) -> None:
        self._coder.encode_reverse(answers.astype(np.int32), self._question, self._chances(noes))

    def pop(self, noes: np.ndarray) -> np.ndarray:
        return self._coder.decode(self._question, self._chances(noes)) == 1

    @staticmethod
    def _chances(noes: np.ndarray) -> np.ndarray:
        # constriction sets one aside for each answer and rounds the rest down: aim between steps.
        return 1 - (noes - 0.5) / (WHOLE - 2)


Stack: type[PlainStack | QuickStack] = QuickStack if find_spec("constriction") else PlainStack
