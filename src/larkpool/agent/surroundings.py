"""The addresses that the node's policy speaks of, as this host finds them now."""

import contextlib
import socket
from collections.abc import Iterable
from dataclasses import dataclass
from ipaddress import ip_address, ip_interface
from pathlib import Path
from typing import Self

from ansible_collections.larkpool.htcondor.plugins.module_utils import host_network

from larkpool.agent import links
from larkpool.agent.settings import Settings

_MOST_NAT_ADDRESSES = 16
_known: dict[str, set[str]] = {}


@dataclass(frozen=True)
class Surroundings:
    condor: tuple[str, ...] = ()
    """This host, the access points and the central managers."""
    resolvers: tuple[str, ...] = ()
    controllers: tuple[str, ...] = ()
    nat: tuple[str, ...] = ()
    """Those that jobs leave with."""

    @classmethod
    def look(cls, settings: Settings, with_rules: bool) -> Self:
        """With no rules and no controller, nothing here waits for DNS."""
        own = [*host_network.own_addresses(), *(str(ip_interface(each).ip) for each in links.gateways(settings.layout))]
        return cls(
            _resolved([*own, *settings.policy.condor_hosts] if with_rules else []),
            _resolved(nameservers() or ["127.0.0.1"]),
            _resolved(settings.policy.controllers),
            tuple(host_network.own_addresses(settings.uplink)[:_MOST_NAT_ADDRESSES]),
        )


def nameservers() -> list[str]:
    with contextlib.suppress(FileNotFoundError):
        lines = map(str.split, Path("/etc/resolv.conf").read_text(errors="replace").splitlines())
        return [words[1] for words in lines if len(words) > 1 and words[0] == "nameserver"]
    return []


def plain(address: str) -> str:
    """Without a zone, and not as IPv4 within IPv6."""
    parsed = ip_address(address.partition("%")[0])
    return str(getattr(parsed, "ipv4_mapped", None) or parsed)


def _resolved(names: Iterable[str]) -> tuple[str, ...]:
    """A name that can't be resolved just now keeps its addresses."""
    found: set[str] = set()
    for name in names:
        with contextlib.suppress(socket.gaierror, UnicodeError):
            _known[name] = {plain(str(each[4][0])) for each in socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)}
        found |= _known.get(name, set())
    return tuple(sorted(found))
