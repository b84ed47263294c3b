"""The controller: whom it listens to, what each may claim, and the switches that it programs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import AGENT, TRANSFERS
from ansible_collections.larkpool.htcondor.plugins.plugin_utils import hardware_switch, job_space, wan
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.addresses import addresses, contact, parse_address
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.members import domain_of
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.model import SDN_CONTROLLERS, Host, Part, Problem, Site

GROUPS = (SDN_CONTROLLERS,)

_MOST_CONTROLLERS = 4
_EXPIRY = range(5, 86401)


def check(site: Site) -> Iterator[Problem]:
    yield from site.disagreement("sdn_controller_ca_key", site.sdn_controllers)
    if len(site.sdn_controllers) > _MOST_CONTROLLERS:
        yield Problem(f"group {SDN_CONTROLLERS}", f"has more than {_MOST_CONTROLLERS} hosts", "Two are enough.")


def plan(host: Host, site: Site) -> Part:
    if not host["sdn_controller_enabled"]:
        return Part(params={"enabled": False})
    switches = {each.name: _switch(each, site) for each in site.sdn_switches}
    params = {
        "enabled": True,
        "packages": wan.daemon_packages(),
        "wheelhouse": host["sdn_controller_wheelhouse"] or host["job_network_wheelhouse"] or "",
        # One that is turned off still has the key.
        "peers": [each.name for each in site.everyone.values() if SDN_CONTROLLERS in each.groups and each is not host],
        "first": site.sdn_controllers[0] is host,
        "hardware": [name for name, switch in switches.items() if switch["hardware"]],
        "settings": {
            "name": host.name,
            "domain": domain_of(host["pool_uid_domain"], host["pool_name"]),
            "projects": [project["name"] for project in host["pool_projects"]],
            "controllers": {each.name: contact(each) for each in site.sdn_controllers},
            "listen": host["sdn_controller_listen"] or [],
            "expiry": host["sdn_controller_expiry"],
            "site_networks": site.once(job_space.site_networks, site),
            "job_space": site.once(job_space.of_site, site),
            "switches": switches,
            "reporters": site.once(_reporters, site),
            "hosts": {address: each.name for each in site.everyone.values() for address in addresses(each)},
        },
    }
    return Part(params=params, problems=list(_problems(host)))


def _switch(host: Host, site: Site) -> dict[str, Any]:
    if host["sdn_switch_type"] == "hardware":
        return hardware_switch.for_controller(host, site)
    numbers = {queue.name: queue.number for queue in wan.link(host).queues}
    return {"hardware": False, "userspace": wan.datapath(host) == "userspace", "outbound": numbers, "inbound": numbers}


def _reporters(site: Site) -> dict[str, dict[str, Any]]:
    """By ``KIND:NAME``: the addresses that each may claim, besides those in its certificate."""
    nodes = {f"{AGENT.name}:{host.name}": job_space.of_node(host, site) for host in site.once(job_space.shaped, site)}
    return nodes | {f"{TRANSFERS.name}:{host.name}": {} for host in site.transfer_servers}


def _problems(host: Host) -> Iterator[Problem]:
    if host["sdn_controller_expiry"] not in _EXPIRY:
        remedy = f"Choose from {_EXPIRY[0]} to {_EXPIRY[-1]} seconds."
        yield Problem("sdn_controller_expiry", f"is {host['sdn_controller_expiry']}", remedy)
    for text in host["sdn_controller_listen"] or ():
        if not parse_address(text):
            yield Problem("sdn_controller_listen", f"{text!r:.80} is not an address", "List addresses of this host.")
    if (key := host["sdn_controller_ca_key"]) and "PRIVATE KEY-----" not in key:
        remedy = "Make one with `openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256`."
        yield Problem("sdn_controller_ca_key", "is not a private key in PEM form", remedy)
