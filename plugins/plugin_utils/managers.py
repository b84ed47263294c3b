"""Which central managers negotiate, and where a host finds them."""

from __future__ import annotations

from collections.abc import Iterable

from ansible_collections.larkpool.htcondor.plugins.plugin_utils import paths
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.addresses import is_name, parse_address
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.model import Host, Site


def negotiators(site: Site) -> list[Host]:
    """Those that may. Of several, HAD lets one at a time."""
    return [manager for manager in site.central_managers if manager["pool_negotiator"]]


def endpoints(host: Host, managers: Iterable[Host], site: Site) -> dict[str, paths.Endpoint]:
    """By name, less those that are out of reach or badly named, which are errors of the topic reachability."""
    return {
        manager.name: found
        for manager in managers
        if (found := paths.endpoint(host, manager, site)) and (parse_address(found.address) or is_name(found.address))
    }
