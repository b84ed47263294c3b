"""Expands the macros of an admin's knobs as far as they can be known from those knobs alone."""

from __future__ import annotations

import re
from collections.abc import Mapping

from ansible_collections.larkpool.htcondor.plugins.module_utils.classad_syntax import UNKNOWN
from ansible_collections.larkpool.htcondor.plugins.module_utils.config_syntax import MAX_VALUE_LENGTH

MAX_DEPTH = 100

_FUNCTIONS = "ENV|RANDOM_CHOICE|RANDOM_INTEGER|CHOICE|SUBSTR|INT|REAL|STRING|EVAL|BASENAME|DIRNAME|F[A-Za-z]*"
_PIECE = re.compile(rf"(\$(?:\$|{_FUNCTIONS})?\(|[()])")
_REFERENCE = re.compile(r"(?<!\$)\$\(([\w.]{1,200})\)", re.A)


class MacroError(ValueError):
    """Macros that HTCondor would never finish expanding."""


def references(text: str) -> list[str]:
    """The macros that ``text`` uses without giving them a default."""
    return _REFERENCE.findall(text)


class Macros:
    def __init__(self, values: Mapping[str, str]) -> None:
        """``values`` holds each knob's text under its name in upper case."""
        self._values = values
        self._expanded: dict[str, str] = {}
        self._path: list[str] = []

    def expand(self, name: str) -> str:
        """The knob's text, with `UNKNOWN` for each macro that gets its value on the host."""
        if name in self._path:
            raise MacroError("its macros go round in a circle: " + " -> ".join([*self._path, name]))
        if len(self._path) >= MAX_DEPTH:
            raise MacroError(f"its macros nest more than {MAX_DEPTH} deep")
        if name not in self._expanded:
            self._path.append(name)
            try:
                self._expanded[name] = self._expand_text(self._values[name])
            finally:
                self._path.pop()
        return self._expanded[name]

    def _expand_text(self, text: str) -> str:
        done: list[str] = []
        unclosed: list[int] = []
        length = 0
        for piece in _PIECE.split(text):
            if piece.endswith("("):
                unclosed.append(len(done))
            elif piece == ")" and unclosed and done[start := unclosed.pop()] != "(":
                piece = self._look_up("".join(done[start + 1 :])) if done[start] == "$(" else UNKNOWN
                del done[start:]
            done.append(piece)
            length += len(piece)
            if length > 2 * MAX_VALUE_LENGTH:
                raise MacroError(f"its macros expand past the limit of {MAX_VALUE_LENGTH} characters")
        return "".join(done)

    def _look_up(self, body: str) -> str:
        name = body.partition(":")[0].upper()
        if not re.fullmatch(rf"[\w./{UNKNOWN}]*", name):
            return f"$({body})"
        # A knob that names itself means its value in earlier files.
        if name == self._path[-1] or not self._values.get(name):
            return "" if name in self._values and name != self._path[-1] and ":" not in body else UNKNOWN
        return UNKNOWN if self._path[-1].endswith(f".{name}") else self.expand(name)
