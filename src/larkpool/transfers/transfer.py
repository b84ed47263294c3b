"""One client's session with a server, from what is seen of it to the entry that the controller gets."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from larkpool.shared.protocol import MAX_STREAMS, MAX_TEXT
from larkpool.transfers.rules import File, Rules
from larkpool.transfers.sockets import Connection

GRACE = 1.0
"""Seconds for which connections keep their queue between two files."""


@dataclass(frozen=True)
class Sighting:
    """The default is that of a session that has ended."""

    account: str = ""
    sockets: frozenset[int] = frozenset()
    """Their inodes."""
    files: tuple[File, ...] = ()
    closed: tuple[File, ...] = ()
    """Since the last sighting. A small file comes and goes between two."""


def printable(path: str) -> str:
    text = os.fsencode(path[:MAX_TEXT]).decode(errors="backslashreplace")
    if text.isprintable():
        return text[:MAX_TEXT]
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)[:MAX_TEXT]


class Transfer:
    """A file counts until the peer has all that was queued when it was closed, as a socket can hold megabytes."""

    def __init__(self, service: str, domain: str, rules: Rules, control_port: int | None = None) -> None:
        self._service, self._domain, self._rules, self._control_port = service, domain, rules, control_port
        self.sighting = Sighting()
        self.connections: dict[int, Connection] = {}
        self.counts = [0, 0]
        self.entry: dict[str, Any] | None = None
        self._user = ""
        self._closed: list[File] = []
        self._draining: dict[File, dict[int, int]] = {}
        self._files: tuple[File, ...] = ()
        self._described: dict[str, str] = {}
        self._busy_at = 0.0

    @property
    def is_over(self) -> bool:
        return not self.sighting.account and not self.connections

    def see(self, sighting: Sighting) -> None:
        self._closed += [*sighting.closed, *set(self.sighting.files).difference(sighting.files)]
        self.sighting = sighting
        if sighting.account:
            self._user = f"{sighting.account}@{self._domain}"

    def update(self, table: Mapping[int, Connection], cookies: Mapping[int, int], now: float) -> None:
        """``table`` has the connections by cookie, as they are after the last sighting, and ``cookies`` by inode."""
        self._follow(table, {cookies[inode] for inode in self.sighting.sockets if inode in cookies})
        if files := (*self.sighting.files, *self._still_on_their_way()):
            self._busy_at = now
        elif now - self._busy_at < GRACE:
            files = self._files
        if files and files != self._files:
            file, verdict = self._rules.choose(self._user, files)
            self._described = {"path": printable(file.path), "direction": file.direction, **verdict._asdict()}
            self._described["why"] = verdict.why[:MAX_TEXT]
        self._files = files
        ends = [list(each.ends) for _, each in sorted(self.connections.items()) if each.ends][:MAX_STREAMS]
        fixed = {"kind": "transfer", "service": self._service, "user": self._user}
        self.entry = {**fixed, **self._described, "connections": ends} if files and ends else None

    def _follow(self, table: Mapping[int, Connection], held: set[int]) -> None:
        before, self.connections = self.connections, {}
        for cookie in held | (before.keys() & table.keys()):
            found, old = table[cookie], before.get(cookie)
            if not found.ends or found.ends[1] == self._control_port:
                continue
            self.counts[0] += max(found.received - (old.received if old else 0), 0)
            self.counts[1] += max(found.acknowledged - (old.acknowledged if old else 0), 0)
            if cookie in held or found.queued:
                self.connections[cookie] = found

    def _still_on_their_way(self) -> list[File]:
        closed, self._closed = self._closed, []
        if closed:
            marks = {cookie: each.acknowledged + each.queued for cookie, each in self.connections.items()}
            self._draining |= {file: marks for file in closed if file.direction == "out"}
        self._draining = {
            file: marks
            for file, marks in self._draining.items()
            if any(each.acknowledged < marks.get(cookie, 0) for cookie, each in self.connections.items())
        }
        return [*closed, *self._draining]
