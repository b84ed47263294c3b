"""A switch whose queues exist already: the admin's numbers for them, and whether its table is large enough."""

from __future__ import annotations

import ipaddress
from collections.abc import Iterator
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils.wan_queues import UNCLASSIFIED
from ansible_collections.larkpool.htcondor.plugins.plugin_utils import job_addresses, job_space, wan
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.model import SDN_SWITCHES, Host, Problem, Site
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.options import coerce, nearest

OUTBOUND, INBOUND, SIZE, TABLE = OPTIONS = tuple(
    f"sdn_switch_{name}" for name in ("queues", "inbound_queues", "table_size", "table")
)
_MOST_JOBS = 2000
_LAST_NUMBER = 0xFFFFFF00


def for_controller(host: Host, site: Site) -> dict[str, Any]:
    port = host["sdn_switch_wan_port"] or ""
    return {
        "hardware": True,
        "wan_port": int(port) if port.isdecimal() else 0,
        "table": host[TABLE] or 0,
        "table_size": host[SIZE],
        "outbound": _numbers(host, OUTBOUND, site, []),
        "inbound": _numbers(host, INBOUND, site, []),
    }


def problems(host: Host, site: Site) -> Iterator[Problem]:
    found: list[Problem] = []
    outbound, inbound = _numbers(host, OUTBOUND, site, found), _numbers(host, INBOUND, site, found)
    yield from found
    if not host[OUTBOUND]:
        yield Problem(OUTBOUND, "is required", "Map each project to the number of its queue on the WAN port.")
    elif missing := [name for name in site.once(wan.queue_names, site).values() if name not in outbound]:
        message = f"has no queue for {', '.join(missing[:5])}, whose traffic stays {UNCLASSIFIED}"
        yield Problem(OUTBOUND, message, "Add one if that is not meant.", warning=True)
    if not 0 < for_controller(host, site)["wan_port"] <= _LAST_NUMBER:
        yield Problem("sdn_switch_wan_port", "is not an OpenFlow port's number", "Give the one that the switch shows.")
    if not 0 <= (host[TABLE] or 0) <= 254:
        yield Problem(TABLE, f"is {host[TABLE]}", "Choose from 0 to 254.")
    if others := (host.groups & {"central_managers", "access_points", "execute_points", "sdn_controllers"}):
        remedy = f"List the switch under a name of its own, only in {SDN_SWITCHES}."
        yield Problem("sdn_switch_type", f"is hardware, and this host is in {min(others)}", remedy)
    shaped = site.once(job_space.shaped, site)
    if behind_nat := tuple(each.name for each in shaped if each["job_network_mode"] == "nat"):
        message = (
            f"is nat, where source ports tell projects apart, and the hardware switch {host.name} can't match those"
        )
        yield Problem("job_network_mode", message, "Use routed or bridged.", behind_nat)
    yield from _room(host, site, 1 + bool(inbound))


def _numbers(host: Host, option: str, site: Site, problems: list[Problem]) -> dict[str, int]:
    names, numbers = site.once(wan.queue_names, site), {}
    for given, value in (host[option] or {}).items():
        number = coerce(value, {"type": "int", "required": True}, f"{option}.{given}", problems)
        if not (name := names.get(given.strip().lower())):
            meant = nearest(given, names.values())
            remedy = f"Did you mean {meant}?" if meant else f"Add it to pool_projects or {wan.NAMED}."
            problems.append(Problem(f"{option}.{given}", "is no project or named queue", remedy))
        elif number is not None and not 0 <= number <= _LAST_NUMBER:
            problems.append(Problem(f"{option}.{given}", f"{number} is not a queue's number", "Correct it."))
        elif number is not None:
            numbers[name] = number
    return numbers


def _room(host: Host, site: Site, directions: int) -> Iterator[Problem]:
    fixed = 2 + len(site.once(job_space.site_networks, site))
    if host[SIZE] is None:
        yield Problem(SIZE, "is required", "Give the number of flows that Larkpool may put in the switch.")
        return
    if host[SIZE] <= fixed:
        yield Problem(SIZE, f"is {host[SIZE]}, and {fixed} flows are needed before the first job's", "Raise it.")
        return
    worst = fixed
    for node in site.once(job_space.shaped, site):
        found, own = job_addresses.of(node, site), job_space.of_node(node, site)
        jobs = min([_MOST_JOBS, *(each.size for each in found.ranges)]) if found.ranges else 0
        worst += jobs * (len(own["ranges"]) + (own["derived"] is not None)) * directions
    pools = {pool for node in site.once(job_space.shaped, site) for pool in job_space.of_node(node, site)["pools"]}
    networks = map(ipaddress.ip_network, job_space.merged(job_space.readable(pools)))
    worst += sum(network.num_addresses for network in networks) * 2 * directions
    if worst > host[SIZE]:
        message = f"is {host[SIZE]}, and up to {worst} flows are needed if every address for jobs is in use"
        yield Problem(
            SIZE, message, "Jobs whose flows don't fit stay unclassified, and sdn_info says so.", warning=True
        )
