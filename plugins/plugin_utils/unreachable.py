"""The connections that can't be made, each with its two ends and the remedy."""

from __future__ import annotations

from collections.abc import Iterator

from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import OPENFLOW_PORT, REPORT_PORT
from ansible_collections.larkpool.htcondor.plugins.plugin_utils import job_space, paths
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.addresses import contact, parse_address
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.model import Problem, Site
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.places import place
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.ports import Ports
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.routes import at_borders


def problems(site: Site) -> Iterator[Problem]:
    yield from _between_daemons(site)
    yield from _to_controllers(site)
    yield from _calls_back_to_tools(site)


def _between_daemons(site: Site) -> Iterator[Problem]:
    broken = [path for needed in paths.network(site).paths.values() for path in needed if path.obstacle]
    reported = set()
    # One fault between two hosts breaks several paths, in both directions.
    for path in sorted(broken, key=lambda path: path.callee != "collector"):
        if path.obstacle and (pair := frozenset((path.source, path.target))) not in reported:
            reported.add(pair)
            others = [host for host in path.target.hosts if host is not path.source.first]
            more = f" and {len(others) - 1} more like it" if others[1:] else ""
            message = f"the {path.caller} can't reach the {path.callee} on {others[0].name}{more}"
            names = tuple(host.name for host in path.source.hosts)
            yield Problem(path.obstacle.variable, f"{message}: {path.obstacle.cause}", path.obstacle.remedy, names)


def _to_controllers(site: Site) -> Iterator[Problem]:
    reporting = [*site.once(job_space.shaped, site), *site.transfer_servers, *site.sdn_switches, *site.sdn_controllers]
    for controller in site.sdn_controllers:
        doors, address = place(controller, site).doors, contact(controller)
        called = next((door for door in doors if doors[door] == address), next(iter(doors)))
        lead = f"the controller {controller.name} can't be reached at {address}"
        for port, hosts in ((REPORT_PORT, reporting), (OPENFLOW_PORT, site.sdn_switches)):
            door = called._replace(ports=Ports.one(port))
            for host in hosts:
                here = place(host, site)
                if host is not controller and (found := at_borders(here, door)):
                    remedy = (
                        f"Let port {port} through, or put another of the controller's addresses first in pool_address."
                    )
                    yield Problem(found.variable, f"{lead}: {found.cause}", remedy, (host.name,))
                elif parse_address(address) and here.addresses and door.family not in here.families:
                    # A warning, as the host may have addresses that the pool doesn't use.
                    message = f"{lead}, unless this host has IPv{door.family} too"
                    remedy = "Put a family that all hosts have first in the controller's pool_address."
                    yield Problem("pool_address", message, remedy, (host.name,), warning=True)


def _calls_back_to_tools(site: Site) -> Iterator[Problem]:
    for source, needed in paths.network(site).paths.items():
        for host in source.hosts if source.first.is_access_point else ():
            ports = Ports((given,)) if (given := place(host, site).port_range) else Ports()
            for path in needed:
                door = path.door._replace(ports=ports)
                if ports and path.reversed and not path.obstacle and (found := at_borders(path.target.place, door)):
                    message = f"is no use to condor_ssh_to_job and condor_tail: {found.cause}"
                    yield Problem("pool_port_range", message, "Open that range too.", (host.name,), warning=True)
