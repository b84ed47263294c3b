"""What a host may say of its traffic. An entry is checked here, and nothing else of it is kept.

job        user, project, job, global_job_id, slot, rules; addresses, or under NAT the key of its block
block      project, addresses, ports: a node's source ports for one project
transfer   service, user, project, path, direction, queue, why; connections
queues     a switch's queues, with the rates in force
peers      asks for the addresses of other nodes' jobs
"""

import socket
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from ipaddress import ip_address
from typing import Any, NamedTuple

from ansible_collections.larkpool.htcondor.plugins.module_utils.address_ranges import parse_range
from ansible_collections.larkpool.htcondor.plugins.module_utils.certificates import Holder
from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import AGENT, SWITCH, TRANSFERS
from ansible_collections.larkpool.htcondor.plugins.module_utils.job_macs import NODE_BITS, interface_id, mac_of
from ansible_collections.larkpool.htcondor.plugins.module_utils.network_rules import within

from larkpool.controller.settings import Settings
from larkpool.shared.protocol import MAX_STREAMS, MAX_TEXT

_KINDS = {AGENT.name: ("job", "block", "peers"), TRANSFERS.name: ("transfer",), SWITCH.name: ("queues",)}
_TEXTS = {
    "job": ("user", "project", "job", "global_job_id", "slot", "block"),
    "block": ("project",),
    "transfer": ("service", "user", "project", "path", "direction", "queue", "why"),
}
_MOST_ADDRESSES, _MOST_RULES, _MOST_QUEUES = 16, 16, 4096


class ClaimError(ValueError):
    """An entry is malformed, or is about traffic that is not its sender's."""


class Traffic(NamedTuple):
    """As it leaves the site. Addresses are packed."""

    address: bytes
    port: int = 0
    ports: int = 0
    """How many ports from ``port``, a power of two. With 0, all of the address's traffic."""
    remote: bytes = b""
    remote_port: int = 0


@dataclass(slots=True, frozen=True)
class Claim:
    kind: str
    queue: str
    traffic: tuple[Traffic, ...]
    details: dict[str, Any]
    """For operators."""


def packed(text: str) -> bytes:
    try:
        return socket.inet_pton(socket.AF_INET6 if ":" in text else socket.AF_INET, text)
    except (OSError, TypeError, ValueError) as error:
        raise ClaimError(f"{text!r:.60} is not an address") from error


def unpacked(address: bytes) -> str:
    return socket.inet_ntop(socket.AF_INET if len(address) == 4 else socket.AF_INET6, address)


class Rights:
    """One host's, from the inventory and its certificate."""

    def __init__(self, holder: Holder, settings: Settings, hosts: Mapping[bytes, str]) -> None:
        planned = settings.reporters.get(f"{holder.kind}:{holder.name}", {})
        self._holder, self._settings, self._hosts = holder, settings, hosts
        spans = map(parse_range, (*planned.get("ranges", ()), *planned.get("pools", ())))
        self._spans = [(span.first.packed, span.last.packed) for span in spans]
        self._derived = None if planned.get("derived") is None else interface_id(mac_of(0, planned["derived"]))
        self._own: set[bytes] = set()

    def claim(self, entry: object) -> Claim:
        if not isinstance(entry, dict) or (kind := entry.get("kind")) not in _KINDS[self._holder.kind]:
            raise ClaimError(f"that is no entry that a {self._holder.kind} may make")
        details: dict[str, Any] = {name: _text(entry.get(name, ""), name) for name in _TEXTS.get(kind, ())}
        traffic: Iterable[Traffic] = ()
        if kind == "job":
            details["rules"] = [_text(rule, "rule") for rule in _items(entry, "rules", _MOST_RULES)]
            traffic = [Traffic(self._of_job(text)) for text in _items(entry, "addresses", 2)]
        elif kind == "block":
            first, count = _port(entry.get("first")), _port(entry.get("count"))
            if count & (count - 1) or first % count:
                raise ClaimError("a block of ports must be a power of two, and aligned")
            details["ports"] = f"{first}-{first + count - 1}"
            traffic = [
                Traffic(self._of_host(text), first, count) for text in _items(entry, "addresses", _MOST_ADDRESSES)
            ]
        elif kind == "transfer":
            traffic = [self._connection(each) for each in _items(entry, "connections", MAX_STREAMS)]
        elif kind == "queues":
            details["queues"] = dict(map(_queue, _items(entry, "queues", _MOST_QUEUES)))
        return Claim(kind, details.get("queue", details.get("project", "")), tuple(dict.fromkeys(traffic)), details)

    def _of_job(self, text: str) -> bytes:
        address = packed(text)
        if address not in self._hosts:
            for first, last in self._spans:
                if len(first) == len(address) and first <= address <= last:
                    return address
            if len(address) == 16 and int.from_bytes(address[8:]) & NODE_BITS == self._derived:
                return address
        raise ClaimError(f"the inventory does not give {text} to the jobs of {self._holder.name}")

    def _of_host(self, text: str) -> bytes:
        if (address := packed(text)) in self._own:
            return address
        name, parsed = self._holder.name, ip_address(address)
        if (owner := self._hosts.get(address)) != name:
            if owner or within(parsed, self._settings.job_space["ranges"]):
                raise ClaimError(f"{text} belongs to {owner or 'jobs'}")
            if str(parsed) not in self._holder.addresses:
                raise ClaimError(f"{text} is not in the certificate of {name}: run the site playbook on it")
        self._own.add(address)
        return address

    def _connection(self, ends: object) -> Traffic:
        if not isinstance(ends, list) or len(ends) != 4:
            raise ClaimError("a connection is two addresses and their ports")
        local, remote = self._of_host(ends[0]), packed(ends[2])
        if len(local) != len(remote):
            raise ClaimError("a connection mixes IPv4 and IPv6")
        return Traffic(local, _port(ends[1]), 1, remote, _port(ends[3]))


def _text(value: object, name: str) -> str:
    if not isinstance(value, str) or len(value) > MAX_TEXT:
        raise ClaimError(f"{name} is not text of up to {MAX_TEXT} characters")
    # JSON can carry half a surrogate pair, which no terminal or file can.
    return value if value.isascii() else value.encode(errors="replace").decode()


def _items(entry: Mapping[str, Any], name: str, most: int) -> list[Any]:
    if not isinstance(items := entry.get(name, []), list) or len(items) > most:
        raise ClaimError(f"{name} is not a list of up to {most}")
    return items


def _port(value: object) -> int:
    if type(value) is not int or not 0 < value < 65536:
        raise ClaimError(f"{value!r:.40} is not a port")
    return value


def _queue(given: object) -> tuple[str, dict[str, Any]]:
    if not isinstance(given, dict) or not all(type(given.get(key)) in (int, float) for key in ("rate", "max_rate")):
        raise ClaimError("a queue needs its rates")
    rates = {"rate": given["rate"], "max_rate": given["max_rate"], "changed_live": given.get("changed_live") is True}
    return _text(given.get("name"), "a queue's name"), rates
