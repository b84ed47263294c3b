"""Every connection that the site needs, and how each is made: directly, or reversed by a broker (CCB).

Hosts that stand alike are worked out as one `Crowd`, so the cost is linear in hosts.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ansible_collections.larkpool.htcondor.plugins.plugin_utils.model import POOL_GROUPS, Host, Site
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.places import Door, Place, place
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.routes import (
    Obstacle,
    Route,
    advertised_route,
    are_neighbours,
    best_route,
)

BROKERS_PER_HOST = 2


class Endpoint(NamedTuple):
    address: str
    port: int

    @property
    def host(self) -> str:
        return f"[{self.address}]" if ":" in self.address else self.address

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


@dataclass(eq=False)
class Crowd:
    hosts: list[Host]
    place: Place
    """The first host's. The others' differ in their addresses alone."""
    registered: bool = False
    brokers: list[Host] = field(default_factory=list)
    """The managers that all who need a broker for these hosts can ask."""

    @property
    def first(self) -> Host:
        return self.hosts[0]


class Path(NamedTuple):
    source: Crowd
    target: Crowd
    caller: str
    callee: str
    door: Door
    """The target's or, when reversed, the source's."""
    reversed: bool
    obstacle: Obstacle | None


@dataclass
class Network:
    crowds: list[Crowd] = field(default_factory=list)
    crowd_of: dict[str, Crowd] = field(default_factory=dict)
    paths: dict[Crowd, list[Path]] = field(default_factory=dict)
    """By source."""


def network(site: Site) -> Network:
    return site.once(_network, site)


def endpoint(source: Host, target: Host, site: Site) -> Endpoint | None:
    """Where ``source`` can connect to ``target`` with no broker."""
    crowd_of, there = network(site).crowd_of, place(target, site)
    here = crowd_of[source.name].place if source.name in crowd_of else place(source, site)
    if source is target:
        return Endpoint(next(address for door, address in there.doors.items() if door.kind == "own"), there.port)
    route = site.once(best_route, here, crowd_of[target.name].place if target.name in crowd_of else there)
    return None if route.obstacle else Endpoint(there.doors[route.door], there.port)


def registered(site: Site) -> frozenset[str]:
    """The hosts that are reached through a broker."""
    return site.once(_registered, site)


def brokers_of(host: Host, site: Site) -> list[Host]:
    """Spread evenly, and so that a new manager takes hosts from the others but moves none between them."""

    def draw(manager: Host) -> bytes:
        return hashlib.sha256(f"{host.name} {manager.name}".encode()).digest()

    return sorted(network(site).crowd_of[host.name].brokers, key=draw)[:BROKERS_PER_HOST]


def direct_targets(host: Host, site: Site) -> Iterator[tuple[Host, Endpoint]]:
    """The shared ports to which this host's daemons connect themselves, those of the brokers that they ask too."""
    if (crowd := network(site).crowd_of.get(host.name)) is None:
        return
    doors = dict.fromkeys(
        (path.target, path.door) for path in network(site).paths[crowd] if not path.reversed and not path.obstacle
    )
    for others, door in doors:
        for target in others.hosts if others.place.port else ():
            if target is not host:
                yield target, Endpoint(place(target, site).doors[door], others.place.port)
    brokers = {each.name: each for path in network(site).paths[crowd] if path.reversed for each in path.target.brokers}
    for broker in brokers.values():
        at = network(site).crowd_of[broker.name]
        if (at, door := _to_broker(crowd, at).door) not in doors and (broker is not host or door.kind == "forwarded"):
            yield broker, Endpoint(at.place.doors[door], at.place.port)


def _registered(site: Site) -> frozenset[str]:
    return frozenset(name for name, crowd in network(site).crowd_of.items() if crowd.registered)


def _network(site: Site) -> Network:
    alike: dict[object, Crowd] = {}
    found = Network()
    for host in site.hosts.values():
        at = place(host, site)
        roles = host.groups.intersection(POOL_GROUPS)
        key = host.name if host.is_central_manager else (roles, at.families, host["pool_ccb"], *at.doors)
        crowd = found.crowd_of[host.name] = alike.setdefault(key, Crowd([], at))
        crowd.hosts.append(host)
    found.crowds = list(alike.values())
    managers = [crowd for crowd in found.crowds if crowd.first.is_central_manager]
    needs = list(_needs(found.crowds, managers))
    for crowd in found.crowds:
        crowd.registered = bool(crowd.first["pool_ccb"]) and not crowd.first.is_central_manager
    for source, target, _, _ in needs:
        if target.first["pool_ccb"] is None and not target.first.is_central_manager:
            obstacle = advertised_route(source.place, target.place).obstacle
            target.registered |= obstacle is not None and obstacle.at_target
    _find_brokers(found.crowds, managers, needs)
    for crowd in found.crowds:
        routes = [(manager, best_route(crowd.place, manager.place)) for manager in managers if manager is not crowd]
        found.paths[crowd] = [Path(crowd, to, "master", "collector", r.door, False, r.obstacle) for to, r in routes]
    for need in needs:
        found.paths[need[0]].append(_path(*need, managers))
    return found


def _needs(crowds: list[Crowd], managers: list[Crowd]) -> Iterator[tuple[Crowd, Crowd, str, str]]:
    """Who calls whom at an advertised address."""
    submitting = [crowd for crowd in crowds if crowd.first.is_access_point]
    executing = [crowd for crowd in crowds if crowd.first.is_execute_point]
    for sources, targets, caller, callee in (
        (managers, submitting, "negotiator", "schedd"),
        (submitting, managers, "schedd", "negotiator"),
        (submitting, executing, "schedd", "startd"),
        (executing, submitting, "starter", "shadow"),
        (managers, executing, "tools", "startd"),
    ):
        for source in sources:
            yield from (
                (source, target, caller, callee) for target in targets if target is not source or source.hosts[1:]
            )


def _is_reversed(source: Crowd, target: Crowd) -> bool:
    return target.registered and not are_neighbours(source.place, target.place)


def _to_broker(source: Crowd, manager: Crowd) -> Route:
    return advertised_route(source.place, manager.place, neighbours=False)


def _find_brokers(crowds: list[Crowd], managers: list[Crowd], needs: list[tuple[Crowd, Crowd, str, str]]) -> None:
    usable = {crowd: managers for crowd in crowds if crowd.registered}
    for source, target, _, _ in needs:
        if _is_reversed(source, target):
            usable[target] = [manager for manager in usable[target] if not _to_broker(source, manager).obstacle]
    for crowd, left in usable.items():
        crowd.brokers = [manager.first for manager in left]


def _path(source: Crowd, target: Crowd, caller: str, callee: str, managers: list[Crowd]) -> Path:
    if not _is_reversed(source, target):
        door, obstacle = advertised_route(source.place, target.place)
        return Path(source, target, caller, callee, door, False, obstacle)
    door, obstacle = advertised_route(target.place, source.place)
    if source.registered:
        cause = "both ends are behind NAT or a firewall, and a broker gets past only one"
        remedy = (
            "Let the access point's pool_port in: open it in its zone's inbound_ports or, behind NAT, forward it and"
            " set pool_forwarded_address."
        )
        obstacle = Obstacle("pool_zones", cause, remedy)
        if (source if source.first.is_access_point else target).first["pool_ccb"]:
            obstacle = Obstacle("pool_ccb", cause, "Unset it for the access point.")
    elif obstacle:
        obstacle = obstacle._replace(cause=f"it must call back, and {obstacle.cause}")
    elif not target.brokers:
        for manager in managers:
            if found := _to_broker(source, manager).obstacle:
                obstacle = found._replace(cause=f"it must ask the broker on {manager.first.name}, and {found.cause}")
                break
    return Path(source, target, caller, callee, door, True, obstacle)
