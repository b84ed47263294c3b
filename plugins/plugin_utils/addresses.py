"""Where a host of the pool is, as far as the inventory tells."""

from __future__ import annotations

import functools
import ipaddress
import re

from ansible_collections.larkpool.htcondor.plugins.plugin_utils.model import Host

_NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,252}", re.A)


def is_name(text: str) -> bool:
    return bool(_NAME.fullmatch(text))


@functools.cache
def parse_address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(text)
    except ValueError:
        return None


def addresses(host: Host) -> list[str]:
    """The host's own addresses. With none in the inventory, the host finds its own when it converges."""
    if host["pool_address"]:
        return [str(address) for address in map(parse_address, host["pool_address"]) if address]
    address = parse_address(host.ansible_host)
    # A loopback address is the near end of a tunnel.
    return [str(address)] if address and not address.is_loopback else []


def contact(host: Host) -> str:
    """The address or DNS name by which other hosts reach this one."""
    return next(iter(addresses(host)), dns_name(host))


def dns_name(host: Host) -> str:
    return host.name if parse_address(host.ansible_host) or host.ansible_host == "localhost" else host.ansible_host
