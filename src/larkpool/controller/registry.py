"""What each host has claimed, and from that what each switch should have. All of it can be rebuilt from the hosts."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from larkpool.controller import flows
from larkpool.controller.claims import Claim, ClaimError, Rights, Traffic, unpacked
from larkpool.controller.openflow import TAG
from larkpool.controller.settings import Settings
from larkpool.controller.table import Table, cookie_of
from larkpool.shared.protocol import MAX_ENTRIES

MAX_TRAFFIC = 50_000
"""Addresses, blocks and connections of one host."""


@dataclass(eq=False)
class Host:
    owner: str
    """``KIND:NAME``"""
    cookie: int
    claims: dict[str, Claim] = field(default_factory=dict)
    since: dict[str, float] = field(default_factory=dict)
    """When each claim was made; 0 if an earlier controller may have had it."""
    traffic: int = 0
    changed_queues: set[str] = field(default_factory=set)
    connected: bool = False
    silent_since: float | None = field(default_factory=time.monotonic)
    """None while it is connected, and once its claims have expired."""
    reported: bool = False

    @property
    def name(self) -> str:
        return self.owner.partition(":")[2]


class Registry:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        owners = [
            *settings.reporters,
            *(f"switch:{name}" for name, each in settings.switches.items() if not each.hardware),
        ]
        self.hosts = {owner: Host(owner, cookie_of(owner)) for owner in owners}
        cookies = [host.cookie for host in self.hosts.values()]
        self.tables = {name: Table(cookies, each.table_size) for name, each in settings.switches.items()}
        for name, table in self.tables.items():
            table.replace("fixed", TAG, flows.fixed(settings.switches[name], settings.site_networks))
        self._owners: dict[Traffic, tuple[Host, str]] = {}
        self.moved: set[bytes] = set()
        """The jobs' addresses that have come, gone or changed hands since someone last emptied this."""

    def update(
        self, host: Host, rights: Rights, put: Mapping[str, object], drop: Iterable[str], full: bool
    ) -> dict[str, str]:
        """Returns the reason for each entry that is refused. It leaves nothing under its key."""
        self._remove(host, list(host.claims) if full else [*drop, *put])
        refused, since = {}, 0 if full else time.monotonic()
        for key, entry in put.items():
            try:
                self._add(host, key, rights.claim(entry))
                host.since.setdefault(key, since)
            except ClaimError as error:
                refused[key] = str(error)
        for key in (host.since.keys() - host.claims.keys()) if full else (*drop, *refused):
            if key not in host.claims:
                host.since.pop(key, None)
        if full:
            host.reported = True
        self._follow(host, settle=full)
        return refused

    def expire(self, host: Host) -> None:
        self._remove(host, list(host.claims))
        host.since.clear()
        host.silent_since = None
        self._follow(host, settle=True)

    def job_at(self, address: bytes) -> Claim | None:
        host, key = self._owners.get(Traffic(address), (None, ""))
        return host.claims[key] if host else None

    def job_addresses(self) -> list[bytes]:
        return [traffic.address for traffic in self._owners if not traffic.ports]

    def _add(self, host: Host, key: str, claim: Claim) -> None:
        if len(host.claims) >= MAX_ENTRIES or host.traffic + len(claim.traffic) > MAX_TRAFFIC:
            raise ClaimError(f"a host may have {MAX_ENTRIES} entries, with {MAX_TRAFFIC} addresses and connections")
        rivals = [(traffic, *self._owners[traffic]) for traffic in claim.traffic if traffic in self._owners]
        for traffic, rival, its_key in rivals:
            if rival.connected:
                raise ClaimError(f"{its_key} of {rival.name} has that traffic of {unpacked(traffic.address)}")
        # A DHCP server has given the address of a dead node's job to another.
        for _, rival, its_key in rivals:
            self._remove(rival, [its_key])
            self._follow(rival, settle=False)
        host.claims[key] = claim
        host.traffic += len(claim.traffic)
        for traffic in claim.traffic:
            self._owners[traffic] = host, key
        self._want(host, key, claim, present=True)

    def _remove(self, host: Host, keys: Iterable[str]) -> None:
        for key in keys:
            if claim := host.claims.pop(key, None):
                host.traffic -= len(claim.traffic)
                for traffic in claim.traffic:
                    del self._owners[traffic]
                self._want(host, key, claim, present=False)

    def _want(self, host: Host, key: str, claim: Claim, present: bool) -> None:
        host.changed_queues.add(claim.queue)
        if claim.kind == "job":
            self.moved.update(traffic.address for traffic in claim.traffic)
        for name, switch in self._settings.switches.items():
            if not switch.hardware:
                self.tables[name].replace((host, key), host.cookie, flows.of_claim(claim, switch) if present else {})

    def _follow(self, host: Host, settle: bool) -> None:
        queues, host.changed_queues = host.changed_queues, set()
        for name, switch in self._settings.switches.items():
            table, changed = self.tables[name], queues if switch.hardware else ()
            # All go before any comes, as a prefix may pass from one queue to another.
            for queue in changed:
                table.replace((host, queue), host.cookie, {})
            for queue in changed:
                traffic = (each for claim in host.claims.values() if claim.queue == queue for each in claim.traffic)
                table.replace(
                    (host, queue), host.cookie, flows.of_queue(queue, traffic, switch, self._settings.site_networks)
                )
            if settle:
                table.settle(host.cookie)
