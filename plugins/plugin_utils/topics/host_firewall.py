"""The ports that each host's own firewall opens, and to whom."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils.address_ranges import parse_range
from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import OPENFLOW_PORT, REPORT_PORT
from ansible_collections.larkpool.htcondor.plugins.module_utils.firewall_table import HTCONDOR, Service, service
from ansible_collections.larkpool.htcondor.plugins.plugin_utils import job_space, paths
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.model import (
    SDN_SWITCHES,
    SITE_GROUPS,
    Host,
    Part,
    Problem,
    Site,
)
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.options import coerce
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.places import ANY_FAMILY, Place, place
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.ports import ALL, parse_ports
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.routes import (
    advertised_route,
    at_borders,
    best_route,
    calling_address,
    is_hidden,
)
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.topics import transfer_server

GROUPS = SITE_GROUPS

_SOURCES, _EXTRA = "host_firewall_sources", "host_firewall_extra_ports"
_MOST_SOURCES, _MOST_EXTRA = 64, 100
_TIMEOUT = range(5, 3601)
_EXTRA_ITEM = {"type": "dict", "options": {"port": {"required": True}, "sources": {"type": "list", "elements": "str"}}}


def plan(host: Host, site: Site) -> Part | None:
    hardware = SDN_SWITCHES in host.groups and host["sdn_switch_type"] == "hardware"
    if hardware or not host["host_firewall_enabled"]:
        return None
    problems: list[Problem] = []

    def networks(option: str) -> list[str]:
        found, wrong = site.once(_networks, host[option], option)
        problems.extend(wrong)
        return found

    sources = networks(_SOURCES)
    services: list[Service] = []
    if host.name in site.hosts:
        services += _htcondor(host, site, sources, problems)
    if host in site.sdn_controllers:
        services += [service("controller", "tcp", port, sources=sources) for port in (OPENFLOW_PORT, REPORT_PORT)]
    if services and sources and not problems:
        problems += _left_out(host, site, sources)
    if host in site.transfer_servers:
        services += _transfers(host, site, networks("host_firewall_transfer_sources"))
    extra, wrong = site.once(_extra, host[_EXTRA], sources)
    if host["host_firewall_timeout"] not in _TIMEOUT:
        remedy = f"Choose from {_TIMEOUT[0]} to {_TIMEOUT[-1]} seconds."
        problems.append(Problem("host_firewall_timeout", f"is {host['host_firewall_timeout']}", remedy))
    settings = {
        "backend": host["host_firewall_backend"],
        "services": services + extra,
        "sources": sources,
        "ssh_sources": networks("host_firewall_ssh_sources"),
        "timeout": host["host_firewall_timeout"],
    }
    return Part(params={"enabled": True, "settings": settings}, problems=problems + wrong)


def _networks(texts: Sequence[str] | None, variable: str) -> tuple[list[str], list[Problem]]:
    if texts is not None and not texts:
        return [], [Problem(variable, "is an empty list", "List who may connect, or unset it to admit anyone.")]
    ranges, problems = [], []
    for text in texts or ():
        try:
            ranges.append(parse_range(text.replace("%", "?")))
        except ValueError:
            remedy = "Write an address, a network with no host bits or a range, as in 10.1.0.0/16. Names can't be used."
            problems.append(Problem(variable, f"{text!r:.80} is no source", remedy))
    if len(found := job_space.merged(ranges)) > _MOST_SOURCES:
        return [], [Problem(variable, f"comes to more than {_MOST_SOURCES} networks", "List fewer and larger ones.")]
    return found, problems


def _htcondor(host: Host, site: Site, sources: list[str], problems: list[Problem]) -> Iterator[Service]:
    at = place(host, site)
    if at.port:
        yield service(HTCONDOR, "tcp", at.port, sources=sources)
    if at.port_range:
        # Only daemons with ports of their own take commands over UDP.
        for protocol in ("tcp",) if at.port else ("tcp", "udp"):
            yield service(HTCONDOR, protocol, *at.port_range, sources)
    elif not at.port:
        message = "is required, as the host's firewall can't open ports that are chosen at random"
        problems.append(Problem("pool_port_range", message, "Set it, as in 9700-9999, or use the shared port."))
    elif host.is_access_point and paths.registered(site):
        message = "is unset, so the host's firewall stops workers' calls back to condor_ssh_to_job and condor_tail"
        problems.append(Problem("pool_port_range", message, "Set it, as in 9700-9999.", warning=True))


def _transfers(host: Host, site: Site, sources: list[str]) -> Iterator[Service]:
    servers = transfer_server.plan(host, site).params["servers"]
    if "gridftp" in servers["services"]:
        first, last = servers["data_ports"]
        yield service("GridFTP", "tcp", servers["gridftp_port"], sources=sources)
        yield service("GridFTP data", "tcp", first, last, sources)
    if "xrootd" in servers["services"]:
        yield service("XRootD", "tcp", servers["xrootd_port"], sources=sources)


def _extra(items: Sequence[Any], sources: list[str]) -> tuple[list[Service], list[Problem]]:
    if len(items) > _MOST_EXTRA:
        return [], [Problem(_EXTRA, f"has more than {_MOST_EXTRA} items", "Join neighbouring ports into ranges.")]
    services: list[Service] = []
    problems: list[Problem] = []
    for index, item in enumerate(items):
        where = f"{_EXTRA}[{index}]"
        given = coerce(item if isinstance(item, Mapping) else {"port": item}, _EXTRA_ITEM, where, problems)
        if given["port"] is None:
            continue
        text, _, protocol = re.sub(r"\s*/\s*", "/", given["port"].lower()).partition("/")
        try:
            ports = parse_ports(text)
            if protocol not in ("", "tcp", "udp") or not ports or (ports == ALL and not text[0].isdigit()):
                raise ValueError
        except ValueError:
            remedy = "Write a port or range from 1 to 65535, as in 9100, 123/udp or 8000-8010/tcp."
            problems.append(Problem(where, f"{given['port']!r:.80} is no TCP or UDP port", remedy))
            continue
        own, wrong = _networks(given["sources"], f"{where}.sources")
        problems += wrong
        services += [service("extra", protocol or "tcp", low, high, own or sources) for low, high in ports.spans]
    return services, problems


def _left_out(host: Host, site: Site, sources: list[str]) -> list[Problem]:
    """Hosts that are alike get one answer, so that the cost stays linear."""
    at, answers = place(host, site), site.once(_answers, site)
    worker = not (host.is_access_point or host.is_central_manager or host in site.sdn_controllers)
    key = (tuple(sources), worker, host.is_access_point, *at.doors)
    if key not in answers:
        answers[key] = list(_callers_outside(site, sources, worker, host.is_access_point, at))
    if not (callers := [caller for caller in answers[key][:4] if not caller.startswith(f"{host.name} ")]):
        return []
    message = f"leaves out {', '.join(callers[:3])}{' and more' if len(callers) > 3 else ''}, which must connect here"
    return [Problem(_SOURCES, message, "Add those addresses, or their network.")]


def _answers(site: Site) -> dict[object, list[str]]:
    return {}


def _callers_outside(site: Site, sources: Sequence[str], worker: bool, submits: bool, at: Place) -> Iterator[str]:
    """The inventory doesn't say what address a NAT gives the hosts behind it."""
    networks = [ipaddress.ip_network(text) for text in sources]

    def admitted(text: str) -> bool:
        its = ipaddress.ip_network(text)
        return any(its.network_address in each and its.broadcast_address in each for each in networks)

    for caller in site.central_managers + site.access_points if worker else site.everyone.values():
        there = place(caller, site)
        doors = dict.fromkeys(route(there, at).door for route in (advertised_route, best_route))
        # A starter calls its shadow from its job's address.
        jobs = job_space.of_node(caller, site) if submits and job_space.is_shaped(caller) else {}
        of_jobs = job_space.merged(job_space.readable([*jobs.get("ranges", ()), *jobs.get("pools", ())]))
        for door in doors:
            if at_borders(there, door) or is_hidden(there, door):
                continue
            if (own := calling_address(there, door)) and not admitted(own):
                yield f"{caller.name} ({own})"
            for text in of_jobs:
                if door.family in (ANY_FAMILY, ipaddress.ip_network(text).version) and not admitted(text):
                    yield f"the jobs of {caller.name} ({text})"
