"""One switch's flows: those that are wanted, those that it has, and the difference. No input or output."""

import hashlib
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from larkpool.controller.flows import Flows
from larkpool.controller.openflow import TAG, Key, Listed


class Flow(NamedTuple):
    cookie: int
    instructions: bytes


class Change(NamedTuple):
    key: Key
    cookie: int
    instructions: bytes | None
    """None deletes."""


def cookie_of(owner: str) -> int:
    return TAG | int.from_bytes(hashlib.sha256(owner.encode()).digest()[:7])


class Table:
    def __init__(self, awaited: Iterable[int], size: int | None = None) -> None:
        """The flows with an ``awaited`` cookie stay until `settle` is called for it: their host may be on its way."""
        self.size = size
        self.wanted: dict[Key, Flow] = {}
        self.present: dict[Key, Flow] = {}
        self.refused: dict[Key, str] = {}
        self.overflow: set[Key] = set()
        self.dirty: set[Key] = set()
        self._replaced: dict[Key, Flow] = {}
        self._groups: dict[Hashable, tuple[Key, ...]] = {}
        self._awaited: dict[int, list[Key]] = {cookie: [] for cookie in awaited}
        self._shared: dict[tuple[int, bytes], Flow] = {}

    def replace(self, group: Hashable, cookie: int, flows: Flows) -> None:
        """No two groups may want one key at a time."""
        for key in self._groups.pop(group, ()):
            del self.wanted[key]
            self.dirty.add(key)
        for key, instructions in flows.items():
            self.wanted[key] = self._flow(cookie, instructions)
        if flows:
            self._groups[group] = tuple(flows)
            self.dirty.update(flows)

    def settle(self, cookie: int) -> None:
        self.dirty.update(self._awaited.pop(cookie, ()))

    def found(self, listed: Iterable[Listed]) -> None:
        """Take the switch's word for what it has."""
        self.present = {each.key: self._flow(each.cookie, each.instructions) for each in listed}
        self._awaited = {cookie: [] for cookie in self._awaited}
        self.refused.clear()
        self.dirty = set(self.wanted)
        for key, flow in self.present.items():
            if flow.cookie in self._awaited:
                self._awaited[flow.cookie].append(key)
            else:
                self.dirty.add(key)

    def take_changes(self) -> list[Change]:
        """They count as made. Additions come first, so that traffic that moves between flows always has one."""
        additions, deletions = [], []
        for key in self.dirty:
            wanted, present = self.wanted.get(key), self.present.get(key)
            if wanted and wanted is not present:
                additions.append(key)
            elif present and not wanted:
                deletions.append(key)
        for key in self.dirty if self.refused or self.overflow else ():
            self.refused.pop(key, None)
            self.overflow.discard(key)
        self.dirty = set()
        self._replaced = {key: self.present[key] for key in (*additions, *deletions) if key in self.present}
        changes, later = self._add(additions)
        changes += [Change(key, self.present.pop(key).cookie, None) for key in deletions]
        # The room that a merged flow leaves goes to its parts before those that have been waiting.
        parts, later = self._add(later)
        changes += parts
        while self.overflow and len(self.present) < (self.size or 0):
            changes += self._add([self.overflow.pop()])[0]
        self.overflow.update(later)
        return changes

    def refuse(self, change: Change, reason: str) -> None:
        """For one of the changes that were taken last."""
        self.refused[change.key] = reason
        self.present.pop(change.key, None)
        if change.key in self._replaced:
            self.present[change.key] = self._replaced[change.key]

    def is_stuck(self) -> bool:
        """Whether the switch has kept a flow that it was told to change."""
        return any(key in self.present for key in self.refused)

    def keys_of(self, group: Hashable) -> tuple[Key, ...]:
        return self._groups.get(group, ())

    def _add(self, keys: list[Key]) -> tuple[list[Change], list[Key]]:
        """Also returns those for which there is no room."""
        changes, later = [], []
        # Where room is short the fixed flows, whose cookie is the bare tag, come first, and then the widest.
        for key in keys if self.size is None else sorted(keys, key=lambda key: (self.wanted[key].cookie != TAG, key)):
            if self.size is not None and len(self.present) >= self.size and key not in self.present:
                later.append(key)
            else:
                flow = self.present[key] = self.wanted[key]
                changes.append(Change(key, *flow))
        return changes, later

    def _flow(self, cookie: int, instructions: bytes) -> Flow:
        """Equal flows are one object."""
        if not (flow := self._shared.get((cookie, instructions))):
            flow = self._shared[cookie, instructions] = Flow(cookie, instructions)
        return flow
