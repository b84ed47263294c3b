"""Where a host is: its zones, its addresses and ports, and so the doors by which others can come to it."""

from __future__ import annotations

import functools
import ipaddress
import itertools
import operator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ansible_collections.larkpool.htcondor.plugins.module_utils.address_ranges import Address
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.addresses import addresses, dns_name, parse_address
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.model import Host, Problem, Site
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.ports import LAST_PORT, UNPRIVILEGED, Ports, parse_ports
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.zones import OUTSIDE, ZONES, Zone, Zones, read_zones

DEFAULT_PORT = 9618
ANY_FAMILY = 0
"""That of a host which, like its manager, is known by name only."""

_FAMILIES = {"ipv4": (4,), "ipv6": (6,), "both": (4, 6)}
# What HTCondor calls private. Of two addresses it calls the other kind, whichever family it prefers.
_PRIVATE = [*map(ipaddress.ip_network, ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7"))]


class Door(NamedTuple):
    kind: Literal["private", "own", "forwarded"]
    zone: Zone
    family: int
    ports: Ports
    public: bool = False
    gate: Zone | None = None
    """For a forwarded address, the outermost zone whose NAT forwards it."""


@dataclass
class Place:
    zone: Zone = OUTSIDE
    addresses: list[str] = field(default_factory=list)
    """Those in ``zone`` that the inventory gives."""
    families: tuple[int, ...] = (ANY_FAMILY,)
    """Those that the host uses, the preferred one first. It finds its own address in each that has none."""
    private_zone: Zone | None = None
    private: str = ""
    """Its address in a second zone, for the neighbours there."""
    private_name: str = ""
    forwarded: str = ""
    port: int = DEFAULT_PORT
    """The shared port, or 0."""
    port_range: tuple[int, int] | None = None
    doors: dict[Door, str] = field(default_factory=dict)
    """With the address, or else the DNS name, of each."""
    problems: list[Problem] = field(default_factory=list)

    @property
    def unknown_families(self) -> list[int]:
        return [family for family in self.families if family not in map(family_of, self.addresses)]


def place(host: Host, site: Site) -> Place:
    return site.once(_place, host, site)


def zones_of(site: Site) -> Zones:
    return site.once(read_zones, next((host[ZONES] for host in site.everyone.values() if host[ZONES]), ()))


def _place(host: Host, site: Site) -> Place:
    found = Place()
    _locate(found, host, site.once(zones_of, site))
    _choose_families(found, host, site)
    _choose_ports(found, host)
    _forward(found, host)
    neighbours = found.private_zone or found.zone
    found.private_name = "" if neighbours is OUTSIDE else f"{neighbours.name}.{host['pool_name']}"
    ports = Ports.one(found.port) if found.port else Ports((found.port_range,)) if found.port_range else UNPRIVILEGED
    if found.private_zone:
        found.doors[Door("private", found.private_zone, family_of(found.private), ports)] = found.private
    known = {family_of(address): address for address in found.addresses}
    for family in found.families:
        public = family in known and _is_public(known[family])
        found.doors[Door("own", found.zone, family, ports, public)] = known.get(family) or dns_name(host)
    if found.forwarded:
        gate = _forwarding_nats(found.zone, found.forwarded)[-1]
        door = Door("forwarded", found.zone, family_of(found.forwarded), ports, _is_public(found.forwarded), gate)
        found.doors[door] = found.forwarded
    if len(site.hosts) > 1 and any(ipaddress.ip_address(text).is_loopback for text in found.addresses):
        found.problems.append(Problem("pool_address", "is a loopback address", "Give one that other hosts can reach."))
    return found


def family_of(address: str) -> int:
    return 6 if ":" in address else 4


def _is_public(text: str) -> bool:
    address = parse_address(text)
    return address is not None and not any(address in network for network in _PRIVATE)


def _is_a_hosts(text: str) -> bool:
    address = parse_address(text)
    return address is not None and not (
        address.is_unspecified or address.is_multicast or address.is_link_local or "%" in text
    )


def _locate(found: Place, host: Host, zones: Zones) -> None:
    if not all(map(_is_a_hosts, host["pool_address"] or ())):
        message = f"{', '.join(host['pool_address']):.80} is not an IP address that other hosts can use"
        remedy = "Write it with no prefix length, port or name, as in 192.0.2.10."
        found.problems.append(Problem("pool_address", message, remedy))
    named = zones.by_name.get((host["pool_zone"] or "").lower())
    if host["pool_zone"] and not named:
        found.problems.append(zones.unknown("pool_zone", host["pool_zone"]))
    legs: dict[Zone, list[str]] = {}
    allowed = _FAMILIES.get(host["pool_ip"], (4, 6))
    known = [text for text in dict.fromkeys(addresses(host)) if family_of(text) in allowed]
    if named and named.nats and not host["pool_address"]:
        # Ansible comes through the NAT, as to a cloud's floating address, so the host must find its own.
        known = [t for t in known if family_of(t) == 6 or not _is_public(t) or named.holds(ipaddress.ip_address(t))]
    one_link = named and not named.networks and len({*map(family_of, known)}) == len(known)
    for text in known:
        zone = named if named and one_link else _zone_of(ipaddress.ip_address(text), named, zones, found.problems)
        legs.setdefault(zone, []).append(text)
    if named and legs and named not in legs:
        message = f"is {named.name}, whose networks don't hold this host's address"
        found.problems.append(Problem("pool_zone", message, "Set pool_address to the address that it has there."))
    if len(legs) > 2:
        message = "is in three zones or more, and HTCondor knows one private network to a host"
        found.problems.append(Problem("pool_address", message, "Keep the addresses of two zones."))
    if any(len({*map(family_of, texts)}) < len(texts) for texts in legs.values()):
        remedy = f"Keep one of each family or, for a host on two networks, give the inner one's networks in {ZONES}."
        found.problems.append(Problem("pool_address", "has two addresses of one family in one zone", remedy))
    found.zone, *inner = sorted(legs, key=_seclusion) or [named or OUTSIDE]
    found.addresses = legs.get(found.zone, [])
    if inner:
        found.private_zone = inner[0]
        usable = [text for text in legs[inner[0]] if family_of(text) in map(family_of, found.addresses)]
        found.private = min(usable or legs[inner[0]], key=lambda text: family_of(text) != _preferred(host))
        if not usable:
            message = f"has {found.addresses[0]} in {found.zone.name}, but {found.private} in {inner[0].name}"
            remedy = (
                "If they are on one link, give the zone both networks. If not, add an outer address of that family."
            )
            found.problems.append(Problem("pool_address", message, remedy))


def _seclusion(zone: Zone) -> tuple[int, bool, int, str]:
    return len(zone.nats), not (zone.inbound and zone.outbound), len(zone.borders), zone.name


def _zone_of(address: Address, named: Zone | None, zones: Zones, problems: list[Problem]) -> Zone:
    if named and named.holds(address):
        return named
    holding = zones.holding(address)
    if named and not named.networks and (not holding or any(zone in named.borders for zone in holding)):
        return named
    if len(holding) > 1:
        message = f"is required, as this host's address is in both {holding[0].name} and {holding[1].name}"
        problems.append(Problem("pool_zone", message, "Set it to one of them."))
    return holding[0] if holding else OUTSIDE


def _preferred(host: Host) -> int:
    return _FAMILIES[host["pool_ip_preference"]][0]


def _choose_families(found: Place, host: Host, site: Site) -> None:
    families = {*_FAMILIES.get(host["pool_ip"], map(family_of, found.addresses))}
    if not families and len(of_zone := {network.version for network in found.zone.networks}) == 1:
        families = of_zone
    if not families and site.central_managers and host is not site.central_managers[0]:
        families = {min(place(site.central_managers[0], site).families, key=lambda each: each != _preferred(host))}
    found.families = tuple(sorted(families or [ANY_FAMILY], key=lambda family: family != _preferred(host)))


@functools.lru_cache(maxsize=4096)
def _admitted(zone: Zone, through_nat: bool) -> Ports:
    """The ports that every firewall around a zone lets in. A NAT that names none forwards what it is told to."""
    walls = [each.inbound for each in zone.borders if each.inbound or not (each.nat and through_nat)]
    return functools.reduce(operator.and_, walls, UNPRIVILEGED)


def _choose_ports(found: Place, host: Host) -> None:
    admitted = _admitted(found.zone, bool(host["pool_forwarded_address"]))
    if not host["pool_shared_port"] and not host.is_central_manager:
        found.port = 0
    elif host["pool_port"] is not None:
        if 0 < host["pool_port"] <= LAST_PORT:
            found.port = host["pool_port"]
        else:
            found.problems.append(Problem("pool_port", f"is {host['pool_port']}", f"Choose from 1 to {LAST_PORT}."))
    elif admitted and not admitted.covers(Ports.one(DEFAULT_PORT)):
        found.port = admitted.spans[0][0]
    if host["pool_port_range"] is not None:
        found.port_range = _given_range(host["pool_port_range"], found.port, found.problems)
    # Users' tools listen too, for a worker that calls back, and they can't use the shared port.
    elif admitted != UNPRIVILEGED and (host.is_access_point or not found.port):
        found.port_range = max(admitted.without(found.port).spans, key=lambda span: span[1] - span[0], default=None)


def _given_range(value: object, shared: int, problems: list[Problem]) -> tuple[int, int] | None:
    try:
        ports = parse_ports(value)
    except ValueError as error:
        problems.append(Problem.of_error("pool_port_range", error))
        return None
    if len(ports.spans) != 1 or not UNPRIVILEGED.covers(ports) or not ports.without(shared):
        remedy = "Write one range above 1023, with more than the shared port, as in 9700-9800."
        problems.append(Problem("pool_port_range", f"is {ports}", remedy))
        return None
    return ports.spans[0]


def _forwarding_nats(zone: Zone, forwarded: str) -> list[Zone]:
    """Those between a host's zone and the network that the address is in."""
    address = ipaddress.ip_address(forwarded)
    between = itertools.takewhile(lambda each: not each.holds(address), zone.borders)
    return [each for each in between if each.nat]


def _forward(found: Place, host: Host) -> None:
    if not (text := host["pool_forwarded_address"]):
        return
    if not _is_a_hosts(text):
        wrong = f"{text!r:.80} is not an IP address", "Write the address alone. The port is pool_port on both sides."
    elif not found.zone.nats:
        wrong = "is set for a host that is behind no NAT", f"Describe its zone in {ZONES}, with nat: true."
    elif not _forwarding_nats(found.zone, text):
        wrong = f"{text} is itself behind the host's NAT", "Give the address that the NAT has on its outer side."
    elif family_of(text) not in map(family_of, found.addresses):
        wrong = f"needs the host's own IPv{family_of(text)} address behind the NAT", "Set pool_address."
    elif not found.port and not found.port_range:
        wrong = "can't forward ports that are chosen at random", "Set pool_port_range, or use the shared port."
    else:
        found.forwarded = str(parse_address(text))
        return
    found.problems.append(Problem("pool_forwarded_address", *wrong))
