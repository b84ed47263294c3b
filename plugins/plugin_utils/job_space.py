"""Which addresses are jobs' and which are the site's, for the nodes' policy and for the controller."""

from __future__ import annotations

import hashlib
import ipaddress
from collections.abc import Iterable
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils.address_ranges import AddressRange, parse_range
from ansible_collections.larkpool.htcondor.plugins.plugin_utils import job_addresses
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.addresses import addresses
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.model import Host, Site

SITE_NETWORKS, DHCP_POOLS = "job_network_site_networks", "job_network_dhcp_pools"


def is_shaped(host: Host) -> bool:
    return host.is_execute_point and bool(host["job_network_enabled"])


def shaped(site: Site) -> list[Host]:
    return [host for host in site.execute_points if is_shaped(host)]


def node_number(host: Host) -> int:
    """34 bits that set this host's MACs apart."""
    return int.from_bytes(hashlib.sha256(f"{host['pool_name']} {host.name}".encode()).digest()[:5]) >> 6


def readable(texts: Iterable[str] | None) -> list[AddressRange]:
    """The topic ``network_policy`` reports the others."""
    found = []
    for text in texts or ():
        try:
            found.append(parse_range(text))
        except ValueError:
            continue
    return found


def of_node(host: Host, site: Site) -> dict[str, Any]:
    """The addresses that a node's jobs have for the rest of the site. Behind NAT they have none."""
    found = job_addresses.of(host, site)
    mode = host["job_network_mode"]
    derives = mode == "bridged" and not any(each.version == 6 for each in found.ranges)
    return {
        "ranges": [] if mode == "nat" else [str(each) for each in found.ranges],
        "pools": [str(each) for each in site.once(readable, host[DHCP_POOLS])] if found.dhcp else [],
        "derived": node_number(host) if derives else None,
    }


def of_site(site: Site) -> dict[str, Any]:
    """``complete`` is false if some node takes DHCP addresses from pools that the inventory doesn't give."""
    nodes = [(host, of_node(host, site)) for host in site.once(shaped, site)]
    return {
        "ranges": merged(readable({text for _, each in nodes for text in (*each["ranges"], *each["pools"])})),
        "derived": [each["derived"] for _, each in nodes if each["derived"] is not None],
        "complete": all(each["pools"] or not job_addresses.of(host, site).dhcp for host, each in nodes),
    }


def site_networks(site: Site) -> list[str]:
    """Empty unless the inventory gives some. Then also every host's address, and every job's."""
    given = next((host[SITE_NETWORKS] for host in site.everyone.values() if host[SITE_NETWORKS]), None)
    if not given:
        return []
    own = [address for host in site.everyone.values() for address in addresses(host)]
    return merged(readable([*given, *own, *site.once(of_site, site)["ranges"]]))


def merged(ranges: Iterable[AddressRange]) -> list[str]:
    """The fewest networks that hold just these addresses."""
    networks: dict[int, list[Any]] = {4: [], 6: []}
    for each in ranges:
        networks[each.version] += ipaddress.summarize_address_range(each.first, each.last)
    return [str(network) for found in networks.values() for network in ipaddress.collapse_addresses(found)]
