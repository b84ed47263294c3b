"""Sets of TCP ports, as admins write them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

LAST_PORT = 65535
FIRST_UNPRIVILEGED = 1024

_SPAN = re.compile(r"(\d{1,9})(?:-(\d{1,9}))?(?:/tcp)?", re.A)
_REMEDY = "write ports and ranges as in 9618 or 9700-9800"


@dataclass(frozen=True)
class Ports:
    spans: tuple[tuple[int, int], ...] = ()
    """First and last ports, in order, and with a gap after each."""

    @classmethod
    def of(cls, spans: Iterable[tuple[int, int]]) -> Ports:
        merged: list[tuple[int, int]] = []
        for low, high in sorted(span for span in spans if span[0] <= span[1]):
            if merged and low <= merged[-1][1] + 1:
                merged[-1] = (merged[-1][0], max(high, merged[-1][1]))
            else:
                merged.append((low, high))
        return cls(tuple(merged))

    @classmethod
    def one(cls, port: int) -> Ports:
        return cls(((port, port),))

    def __and__(self, other: Ports) -> Ports:
        return Ports.of((max(a, c), min(b, d)) for a, b in self.spans for c, d in other.spans)

    def without(self, port: int) -> Ports:
        return self & Ports.of([(1, port - 1), (port + 1, LAST_PORT)])

    def covers(self, other: Ports) -> bool:
        return self & other == other

    def __bool__(self) -> bool:
        return bool(self.spans)

    def __str__(self) -> str:
        return ", ".join(str(low) if low == high else f"{low}-{high}" for low, high in self.spans) or "none"


ALL = Ports(((1, LAST_PORT),))
UNPRIVILEGED = Ports(((FIRST_UNPRIVILEGED, LAST_PORT),))


def parse_ports(value: object) -> Ports:
    """From ``all``, ``none``, or ports and ranges in a list or in text."""
    text = " ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    words = re.sub(r"\s*(-|:|\.\.|\N{EN DASH})\s*", "-", text.lower().replace(",", " ")).split()
    # YAML reads a bare `no` or `yes` as a boolean.
    if words in (["all"], ["any"], ["true"]):
        return ALL
    if words in (["none"], ["false"]):
        return Ports()
    spans = []
    for word in words:
        if not (match := _SPAN.fullmatch(word)):
            raise ValueError(f"{word!r:.40} is no TCP port or range: {_REMEDY}")
        low, high = int(match[1]), int(match[2] or match[1])
        if not 1 <= low <= high <= LAST_PORT:
            raise ValueError(f"{word} is not within 1-{LAST_PORT}, low end first: {_REMEDY}")
        spans.append((low, high))
    return Ports.of(spans)
