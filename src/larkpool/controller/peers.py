"""Whose each job's address is, for the nodes that isolate jobs. Each message is made once for all of them."""

from collections.abc import Iterable

from larkpool.controller.claims import unpacked
from larkpool.controller.registry import Registry
from larkpool.shared import protocol

_LEAST_HISTORY = 1 << 18


class Peers:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._complete = False
        self._history = bytearray()
        """A whole list, and the news since. Empty while nobody listens."""
        self._longest = 0

    def news(self, knows_all: bool) -> bytes:
        """Until the controller ``knows_all``, a node keeps the peers that it had from an earlier one."""
        moved, self._registry.moved = self._registry.moved, set()
        was_complete, self._complete = self._complete, self._complete or knows_all
        if not self._history or not (moved or self._complete != was_complete):
            return b""
        self._history += (message := self._message(moved, first=False))
        if len(self._history) > self._longest:
            self._start_anew()
        return message

    def everything(self) -> bytes:
        """What brings a node up to the last `news`."""
        if not self._history:
            self._start_anew()
        return bytes(self._history)

    def rest(self) -> None:
        self._history.clear()

    def _start_anew(self) -> None:
        self._history = bytearray(self._message(self._registry.job_addresses(), first=True))
        self._longest = max(2 * len(self._history), _LEAST_HISTORY)

    def _message(self, addresses: Iterable[bytes], first: bool) -> bytes:
        peers: dict[tuple[str, str] | None, list[str]] = {}
        for address in addresses:
            job = self._registry.job_at(address)
            whose = (job.details["user"], job.details["project"]) if job else None
            peers.setdefault(whose, []).append(unpacked(address))
        return protocol.encode("peers", {"first": first, "complete": self._complete, "peers": list(peers.items())})
