"""Whether a connection gets from one place to a door of another, and which door HTCondor takes."""

from __future__ import annotations

from typing import NamedTuple

from ansible_collections.larkpool.htcondor.plugins.plugin_utils.places import ANY_FAMILY, Door, Place, family_of
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.ports import Ports
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.zones import Zone


class Obstacle(NamedTuple):
    variable: str
    cause: str
    remedy: str
    at_target: bool = False
    """Whether it is the target's own NAT or firewall, which a connection in the other direction would get past."""


class Route(NamedTuple):
    door: Door
    obstacle: Obstacle | None


def try_door(source: Place, door: Door) -> Route:
    return Route(door, _wrong_family(source, door) or at_borders(source, door))


def best_route(source: Place, target: Place) -> Route:
    """For an address that Larkpool writes into the source's configuration: any door that works."""
    order = {"private": 0, "own": 1, "forwarded": 2}
    doors = sorted(target.doors, key=lambda door: (order[door.kind], door.family != source.families[0]))
    routes = [try_door(source, door) for door in doors if door.kind != "private" or _is_within(source, door.zone)]
    return next((route for route in routes if not route.obstacle), None) or advertised_route(source, target)


def advertised_route(source: Place, target: Place, *, neighbours: bool = True) -> Route:
    """For an address that the target advertises. HTCondor takes one door, and tries no other.

    A broker's address is handed on without the door for ``neighbours``.
    """
    forwarded = next((door for door in target.doors if door.kind == "forwarded"), None)
    own = [door for door in target.doors if door.kind == "own"]
    hidden = [door for door in own if forwarded and door.family == forwarded.family]
    private = [door for door in target.doors if door.kind == "private"] or hidden
    if neighbours and private and are_neighbours(source, target):
        return try_door(source, private[0])
    shown = [forwarded if forwarded and door in hidden else door for door in own]
    door = min(shown, key=lambda d: (bool(_wrong_family(source, d)), not d.public, d.family != source.families[0]))
    return try_door(source, door)


def are_neighbours(source: Place, target: Place) -> bool:
    return bool(source.private_name) and source.private_name == target.private_name


def _is_within(source: Place, zone: Zone) -> bool:
    return zone is source.private_zone or zone in source.zone.borders


def _wrong_family(source: Place, door: Door) -> Obstacle | None:
    if ANY_FAMILY in (door.family, *source.families) or door.family in source.families:
        return None
    cause = f"one has only IPv{source.families[0]}, and the other only IPv{door.family} there"
    return Obstacle("pool_address", cause, "Give managers and access points an address of each family.")


def is_hidden(source: Place, door: Door) -> bool:
    """Whether a connection comes to that door from a NAT's address."""
    start = _start(source, door)
    return door.gate in start.borders or (door.family != 6 and not {*start.nats} <= {*door.zone.nats})


def calling_address(source: Place, door: Door) -> str | None:
    own = [source.private] if _start(source, door) is source.private_zone else source.addresses
    return next((text for text in own if door.family in (ANY_FAMILY, family_of(text))), None)


def _start(source: Place, door: Door) -> Zone:
    return source.private_zone if source.private_zone and source.private_zone in door.zone.borders else source.zone


def at_borders(source: Place, door: Door) -> Obstacle | None:
    start = _start(source, door)
    if door.gate and door.gate in start.borders and not door.gate.hairpin:
        cause = f"the forwarded address can't be reached from inside {door.gate.name}"
        return Obstacle("pool_zones", cause, "If that NAT turns such connections back in, set its hairpin: true.")
    for zone in start.borders:
        if zone not in door.zone.borders and not zone.outbound.covers(door.ports):
            return _closed(zone, "outbound_ports", "out", door.ports)
    for zone in reversed(door.zone.borders):
        forwards = zone.nat and door.gate in zone.borders
        if zone in start.borders or (forwards and not zone.inbound):
            continue
        if zone.nat and not forwards and door.family != 6:
            remedy = f"Forward {_named(door.ports)} to it and set its pool_forwarded_address, or move it out."
            return Obstacle("pool_zones", f"it is behind the NAT of {zone.name}", remedy, at_target=True)
        if not zone.inbound.covers(door.ports):
            return _closed(zone, "inbound_ports", "in", door.ports)
    return None


def _closed(zone: Zone, key: str, way: str, ports: Ports) -> Obstacle:
    remedy = f"Open that and add it to the zone's {key}, or choose an open port with pool_port or pool_port_range."
    return Obstacle("pool_zones", f"the firewall of {zone.name} doesn't let {_named(ports)} {way}", remedy, way == "in")


def _named(ports: Ports) -> str:
    return f"port{'s' if '-' in str(ports) else ''} {ports}"
