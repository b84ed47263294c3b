"""The addresses, ports and brokers of each host, from where it is, and the proof that all who must talk can."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils.host_address import ADDRESS_MACRO
from ansible_collections.larkpool.htcondor.plugins.plugin_utils import collector_tree, paths, unreachable
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.addresses import is_name, parse_address
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.managers import endpoints
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.model import Host, Part, Problem, Site
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.paths import Endpoint
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.places import (
    ANY_FAMILY,
    Place,
    family_of,
    place,
    zones_of,
)
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.zones import ZONES

FILE = "11-larkpool-reachability.conf"

# The variable that stands for each knob.
_DERIVED = {
    "NETWORK_INTERFACE": "pool_address",
    "CCB_ADDRESS": "pool_ccb",
    "TCP_FORWARDING_HOST": "pool_forwarded_address",
    "PRIVATE_NETWORK_NAME": ZONES,
    "PRIVATE_NETWORK_INTERFACE": ZONES,
    "ENABLE_IPV4": "pool_ip",
    "ENABLE_IPV6": "pool_ip",
    "PREFER_IPV4": "pool_ip_preference",
    "NO_DNS": "pool_dns",
    "IN_LOWPORT": "pool_port_range",
    "IN_HIGHPORT": "pool_port_range",
    "BIND_ALL_INTERFACES": "pool_listen_everywhere",
    "COLLECTOR_HOST": "the group central_managers",
}
_PORT_KNOBS = ("SHARED_PORT_PORT", "SHARED_PORT_ARGS", "COLLECTOR_PORT")


def check(site: Site) -> Iterator[Problem]:
    wrong = [*zones_of(site).problems, *site.disagreement(ZONES, site.everyone.values())]
    for host in site.everyone.values():
        wrong += [replace(problem, hosts=(host.name,)) for problem in place(host, site).problems]
    # A proof from a wrong description would only mislead.
    yield from wrong or [*_shared_addresses(site), *unreachable.problems(site)]


def plan(host: Host, site: Site) -> Part:
    at = place(host, site)
    part = Part(problems=[*_problems(host, at), *site.once(_overrides, host["pool_config"])])
    managers = endpoints(host, sorted(site.central_managers, key=lambda manager: manager is not host), site)
    part.fixed = {"CONDOR_HOST": [each.host for each in managers.values()], "USE_SHARED_PORT": bool(at.port)}
    part.knobs = {"COLLECTOR_HOST": [*map(str, managers.values())]} | _addresses(host, at) | _ports(host, at)
    if brokers := _brokers(host, site, managers):
        part.knobs["CCB_ADDRESS"] = brokers
    toward = [each.address for each in managers.values()]
    find = {"families": at.unknown_families, "toward": toward[0]} if at.unknown_families and toward else None
    part.params = {"find_address": find}
    return part


def _addresses(host: Host, at: Place) -> dict[str, Any]:
    # Left alone, HTCondor may pick the address of an OVS or Docker device.
    knobs: dict[str, Any] = {"NETWORK_INTERFACE": at.addresses + [f"$({ADDRESS_MACRO})"] * bool(at.unknown_families)}
    if at.families != (ANY_FAMILY,):
        knobs |= {f"ENABLE_IPV{family}": False for family in (4, 6) if family not in at.families}
    if len(at.families) > 1:
        # HTCondor would otherwise follow the order in which the other side lists its addresses.
        knobs |= {"PREFER_IPV4": at.families[0] == 4, "IGNORE_TARGET_PROTOCOL_PREFERENCE": True}
        knobs["IGNORE_DNS_PROTOCOL_PREFERENCE"] = True
    if not _listens_everywhere(host, at):
        knobs["BIND_ALL_INTERFACES"] = False
    if at.private_name:
        knobs["PRIVATE_NETWORK_NAME"] = at.private_name
    if at.forwarded:
        knobs["TCP_FORWARDING_HOST"] = at.forwarded
    if at.private or at.forwarded:
        behind = [address for address in at.addresses if family_of(address) == family_of(at.forwarded)]
        knobs["PRIVATE_NETWORK_INTERFACE"] = at.private or behind[0]
    return knobs


def _listens_everywhere(host: Host, at: Place) -> bool:
    """A host that is managed over another network keeps HTCondor off that one."""
    if host["pool_listen_everywhere"] is not None or at.private:
        return host["pool_listen_everywhere"] is not False
    managed = parse_address(host.ansible_host)
    return not (host["pool_address"] and managed and not managed.is_loopback and str(managed) not in at.addresses)


def _ports(host: Host, at: Place) -> dict[str, Any]:
    knobs: dict[str, Any] = {"SHARED_PORT_PORT": at.port} if at.port else {}
    if host.is_central_manager:
        # A master would take the port of whichever entry in COLLECTOR_HOST it fails to look up.
        knobs |= {"COLLECTOR_PORT": at.port, "SHARED_PORT_ARGS": f"-p {at.port}"}
    if at.port_range:
        knobs |= dict(zip(("IN_LOWPORT", "IN_HIGHPORT"), at.port_range, strict=True))
    if at.zone.borders:
        # A datagram gets through neither a forwarded port nor a firewall that opens TCP.
        knobs["WANT_UDP_COMMAND_SOCKET"] = False
    return knobs


def _brokers(host: Host, site: Site, managers: Mapping[str, Endpoint]) -> list[str]:
    chosen = [managers[manager.name] for manager in paths.brokers_of(host, site) if manager.name in managers]
    socket = collector_tree.broker_of(host, site) if chosen else ""
    return [f"{each}?sock={socket}" if socket else str(each) for each in chosen]


def _problems(host: Host, at: Place) -> Iterator[Problem]:
    if at.private and host["pool_listen_everywhere"] is False:
        message = "is off for a host in two zones, and HTCondor listens on one address or on all"
        yield Problem("pool_listen_everywhere", message, "Unset it, and close other networks with the host's firewall.")
    for name in at.doors.values() if host.is_central_manager else ():
        if not parse_address(name) and not is_name(name):
            yield Problem("ansible_host", f"{name!r:.80} is neither an address nor a name", "Set pool_address.")


def _overrides(knobs: Mapping[str, object] | None) -> list[Problem]:
    problems = []
    for typed in knobs or ():
        knob = str(typed).rpartition(".")[2].upper()
        if knob in _PORT_KNOBS:
            problems.append(
                Problem(f"pool_config.{typed}", "would move a port unseen by other hosts", "Set pool_port.")
            )
        elif knob in _DERIVED:
            message = "overrides what Larkpool derives, so the plan can't prove that the daemons reach each other"
            problems.append(Problem(f"pool_config.{typed}", message, f"Use {_DERIVED[knob]}.", warning=True))
    return problems


def _shared_addresses(site: Site) -> Iterator[Problem]:
    owners: dict[object, str] = {}
    served: dict[object, list[tuple[tuple[int, int], bool, str]]] = {}
    for host in site.hosts.values():
        for door, address in place(host, site).doors.items():
            if not parse_address(address):
                continue
            where = door.gate.parent if door.gate and door.gate.parent else door.zone
            key = (address, where.nats[:1] if door.family == 4 else ())
            if not door.gate and (owner := owners.setdefault(key, host.name)) != host.name:
                variable = "pool_address" if host["pool_address"] else "ansible_host"
                remedy = "List a machine under one name, in several groups if need be, or set pool_address for each."
                yield Problem(variable, f"{address} is also the address of {owner}", remedy, (host.name,))
            else:
                served.setdefault(key, []).append((door.ports.spans[0], bool(door.gate), host.name))
    for sharing in served.values():
        for (ports, _, name), (later, _, rival) in itertools.pairwise(sorted(sharing)):
            if later[0] <= ports[1]:
                message = f"forwards port {later[0]}, which at that address is also {name}'s"
                yield Problem("pool_forwarded_address", message, "Give each its own pool_port.", (rival,))
