"""What the controller has said of the jobs on other nodes. It outlasts the agent, so an outage of both cuts nothing."""

from collections.abc import Collection, Sequence
from pathlib import Path

from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import AGENT

from larkpool.shared import service
from larkpool.shared.protocol import Message

_FILE = Path(AGENT.run_dir, "peers.json")
Whose = Sequence[str]
"""A user and a project."""


class Peers:
    def __init__(self, has_controller: bool) -> None:
        self.known: dict[str, Whose] = service.load(_FILE).get("peers", {}) if has_controller else {}
        self._unconfirmed: set[str] = set()
        """Those that only an earlier controller has told of."""
        self._saved = True

    def hear(self, message: Message, local: Collection[str]) -> dict[str, Whose | None]:
        """Returns the addresses that have a new owner, or none. The node knows its own better."""
        if message["first"]:
            self._unconfirmed = set(self.known)
        news = {address: whose for whose, addresses in message["peers"] for address in addresses}
        self._unconfirmed -= news.keys()
        if message["complete"]:
            news, self._unconfirmed = dict.fromkeys(self._unconfirmed) | news, set()
        for address, whose in news.items():
            if whose and address not in local:
                self.known[address] = whose
            else:
                self.known.pop(address, None)
        self._saved = False
        return {address: whose for address, whose in news.items() if address not in local}

    def forget(self) -> None:
        self.known, self._saved = {}, self._saved and not self.known

    def save(self) -> None:
        if not self._saved:
            service.store(_FILE, {"peers": self.known})
            self._saved = True
