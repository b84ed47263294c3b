"""Hosts on which no name resolves."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ansible_collections.larkpool.htcondor.plugins.plugin_utils import paths
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.addresses import is_name, parse_address
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.model import Host, Part, Problem, Site

FILE = "11-larkpool-no-dns.conf"


def check(site: Site) -> Iterator[Problem]:
    nameless = [host for host in site.hosts.values() if not host["pool_dns"]]
    for manager in site.central_managers:
        ends = [(host, paths.endpoint(host, manager, site)) for host in nameless]
        if lost := tuple(host.name for host, end in ends if end and not parse_address(end.address)):
            message = f"is off, and the manager {manager.name} is known by name only"
            yield Problem("pool_dns", message, f"Set pool_address for {manager.name}.", lost)


def plan(host: Host, site: Site) -> Part | None:
    if host["pool_dns"]:
        return None
    name = re.sub(r"[.:]", "-", host.name).strip("-") if parse_address(host.name) else host.name
    if not is_name(name):
        message = "is the host's name without DNS, and can't be one"
        return Part(problems=[Problem("inventory_hostname", message, "Rename the host.")])
    knobs = {"NO_DNS": True, "NETWORK_HOSTNAME": name, "DEFAULT_DOMAIN_NAME": host["pool_name"]}
    return Part(knobs=knobs, params={"enabled": True})
