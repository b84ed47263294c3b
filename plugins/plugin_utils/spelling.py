"""Tells a slip of the fingers from a different name.

A loose match, such as difflib's, suits a name that must be one of a list. Here any name is legal, so only a very close
one may be questioned.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable

_DIGITS = re.compile(r"\d+")


class Speller:
    def __init__(self, known: Iterable[str]) -> None:
        self._by_shape: dict[str, str] = {}
        self._by_length: dict[int, list[tuple[str, frozenset[str]]]] = {}
        # Names that differ only in a number, such as COLLECTOR2_LOG, are further daemons or slots. A few stand for all.
        self._letterings: Counter[str] = Counter()
        for name in known:
            lettering = _DIGITS.sub("", name)
            self._letterings[lettering] += 1
            if self._letterings[lettering] <= 9:
                self._by_shape |= dict.fromkeys(_shapes(name), name)
                self._by_length.setdefault(len(name), []).append((name, frozenset(name)))

    def near_miss(self, word: str) -> str | None:
        """The name that differs from ``word`` by a slip or two, by underscores, or by the order of its words."""
        if _DIGITS.sub("", word) in self._letterings:
            return None
        for shape in _shapes(word):
            if shape in self._by_shape:
                return self._by_shape[shape]
        letters = frozenset(word)
        for slips in (1, 2) if len(word) >= 14 else (1,) if len(word) >= 4 else ():
            for length in range(len(word) - slips, len(word) + slips + 1):
                for name, its_letters in self._by_length.get(length, ()):
                    if len(letters - its_letters) <= slips and _within(word, name, slips):
                        return name
        return None


def _shapes(name: str) -> tuple[str, str]:
    return name.replace("_", ""), " ".join(sorted(name.split("_")))


def _within(first: str, second: str, slips: int) -> bool:
    """Whether so many added, dropped, changed or swapped letters turn one word into the other."""
    if not slips or abs(len(first) - len(second)) > slips:
        return first == second
    same = next((n for n, (a, b) in enumerate(zip(first, second, strict=False)) if a != b), None)
    if same is None:
        return True
    first, second = first[same:], second[same:]
    rests = [(first[1:], second), (first, second[1:]), (first[1:], second[1:])]
    if first[:2] == second[1::-1]:
        rests.append((first[2:], second[2:]))
    return any(_within(a, b, slips - 1) for a, b in rests)
