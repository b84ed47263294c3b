"""The connections that can't be made, each with its two ends and the remedy."""

from __future__ import annotations

from collections.abc import Iterator

from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import OPENFLOW_PORT, REPORT_PORT
from ansible_collections.larkpool.htcondor.plugins.plugin_utils import job_space, paths
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.addresses import contact
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.model import Host, Problem, Site
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.places import place, zones_of
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.ports import Ports
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.routes import try_door


def problems(site: Site) -> Iterator[Problem]:
    yield from _between_daemons(site)
    if len(zones_of(site).by_name) > 1:
        yield from _to_controllers(site)


def _between_daemons(site: Site) -> Iterator[Problem]:
    reported = set()
    for source, needed in paths.network(site).paths.items():
        for path in needed:
            # One fault between two hosts breaks several paths, in both directions.
            if path.obstacle and (pair := frozenset((source, path.target))) not in reported:
                reported.add(pair)
                others = [host for host in path.target.hosts if host is not source.first]
                more = f" and {len(others) - 1} more like it" if others[1:] else ""
                message = f"the {path.caller} can't reach the {path.callee} on {others[0].name}{more}"
                names = tuple(host.name for host in source.hosts)
                yield Problem(path.obstacle.variable, f"{message}: {path.obstacle.cause}", path.obstacle.remedy, names)


def _to_controllers(site: Site) -> Iterator[Problem]:
    reporting = [*site.once(job_space.shaped, site), *site.transfer_servers, *site.sdn_switches, *site.sdn_controllers]
    for controller in site.sdn_controllers:
        doors = place(controller, site).doors
        door = next((door for door, address in doors.items() if address == contact(controller)), next(iter(doors)))
        callers: list[tuple[int, list[Host]]] = [(REPORT_PORT, reporting), (OPENFLOW_PORT, site.sdn_switches)]
        for port, hosts in callers:
            for host in hosts:
                here = place(host, site)
                # These daemons aren't HTCondor's, so they use whichever family the address is in.
                found = try_door(here, door._replace(ports=Ports.one(port))).obstacle
                if found and found.variable == "pool_zones" and host is not controller:
                    message = f"the controller {controller.name} can't be reached on port {port}: {found.cause}"
                    yield Problem(found.variable, message, "Open that port, or move the controller.", (host.name,))
