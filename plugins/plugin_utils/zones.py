"""``pool_zones``: networks inside one another, and what the firewall or NAT around each lets through."""

from __future__ import annotations

import functools
import graphlib
import ipaddress
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils.address_ranges import Address
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.model import Problem
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.options import nearest
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.ports import ALL, Ports, parse_ports

ZONES = "pool_zones"
MAX_ZONES = 2000

Network = ipaddress.IPv4Network | ipaddress.IPv6Network

_NAME = re.compile(r"[a-z0-9][\w.-]{0,62}", re.A)


@dataclass(frozen=True, eq=False)
class Zone:
    name: str
    parent: Zone | None = None
    networks: tuple[Network, ...] = ()
    nat: bool = False
    hairpin: bool = False
    inbound: Ports = ALL
    outbound: Ports = ALL

    @functools.cached_property
    def borders(self) -> tuple[Zone, ...]:
        """The zones that a packet leaves on its way from here to the outside, this one first."""
        return (self, *self.parent.borders) if self.parent else ()

    @functools.cached_property
    def nats(self) -> tuple[Zone, ...]:
        return tuple(zone for zone in self.borders if zone.nat)

    def holds(self, address: Address) -> bool:
        return any(address in network for network in self.networks)


OUTSIDE = Zone("outside")


@dataclass
class Zones:
    by_name: dict[str, Zone] = field(default_factory=lambda: {OUTSIDE.name: OUTSIDE})
    problems: list[Problem] = field(default_factory=list)
    _by_network: dict[tuple[int, int], dict[int, list[Zone]]] = field(default_factory=dict)
    """By IP version and the number of host bits, and then by the network's own bits."""

    def add(self, zone: Zone) -> None:
        self.by_name[zone.name] = zone
        for network in zone.networks:
            bits = network.max_prefixlen - network.prefixlen
            of_size = self._by_network.setdefault((network.version, bits), {})
            of_size.setdefault(int(network.network_address) >> bits, []).append(zone)

    def holding(self, address: Address) -> list[Zone]:
        """The zones with the smallest network that has this address. Two NATs may hide the same one."""
        for (version, bits), of_size in sorted(self._by_network.items(), key=lambda item: item[0]):
            if version == address.version and (found := of_size.get(int(address) >> bits)):
                return found
        return []

    def unknown(self, variable: str, name: str) -> Problem:
        meant = nearest(name, self.by_name)
        remedy = f"Did you mean {meant}?" if meant else f"Describe it in {ZONES}."
        return Problem(variable, f"there is no zone {name!r:.70}", remedy)


def read_zones(given: Sequence[Mapping[str, Any]]) -> Zones:
    zones = Zones()
    if len(given) > MAX_ZONES:
        zones.problems.append(Problem(ZONES, f"has more than {MAX_ZONES:,} zones", "Split the site into pools."))
        return zones
    indexes: dict[str, int] = {}
    for index, each in enumerate(given):
        name = each["name"].lower()
        if not _NAME.fullmatch(name):
            message, remedy = f"{name!r:.70} can't name a zone", "Use letters, digits, dots, hyphens and underscores."
            zones.problems.append(Problem(f"{ZONES}[{index}].name", message, remedy))
        elif name == OUTSIDE.name or indexes.setdefault(name, index) != index:
            zones.problems.append(Problem(f"{ZONES}[{index}].name", f"{name} is taken", "Choose another name."))
    parents = {name: (given[index]["inside"] or OUTSIDE.name).lower() for name, index in indexes.items()}
    try:
        order = list(graphlib.TopologicalSorter({name: [parent] for name, parent in parents.items()}).static_order())
    except graphlib.CycleError as error:
        message = f"a zone is inside itself ({' in '.join(reversed(error.args[1]))})"
        zones.problems.append(Problem(ZONES, message, "Leave `inside` unset for the outermost."))
        order, parents = list(indexes), dict.fromkeys(indexes, OUTSIDE.name)
    for name in filter(indexes.__contains__, order):
        zones.add(_zone(name, parents[name], given[indexes[name]], f"{ZONES}[{indexes[name]}]", zones))
    return zones


def _zone(name: str, inside: str, given: Mapping[str, Any], path: str, zones: Zones) -> Zone:
    def ports(key: str, default: Ports) -> Ports:
        try:
            return default if given[key] is None else parse_ports(given[key])
        except ValueError as error:
            zones.problems.append(Problem.of_error(f"{path}.{key}", error))
            return ALL

    networks = []
    for text in given["networks"]:
        try:
            networks.append(ipaddress.ip_network(text))
        except ValueError as error:
            zones.problems.append(Problem(f"{path}.networks", f"{error!s:.120}", "Write it like 192.0.2.0/24."))
    parent = zones.by_name.get(inside, OUTSIDE)
    if parent.name != inside:
        zones.problems.append(zones.unknown(f"{path}.inside", inside))
    if len(parent.borders) >= 16:
        zones.problems.append(Problem(f"{path}.inside", "nests more than 16 zones", "Describe only the firewalls."))
        parent = OUTSIDE
    inbound, outbound = ports("inbound_ports", Ports() if given["nat"] else ALL), ports("outbound_ports", ALL)
    return Zone(name, parent, tuple(dict.fromkeys(networks)), given["nat"], given["hairpin"], inbound, outbound)
