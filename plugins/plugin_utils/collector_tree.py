"""The collectors that each manager runs besides its main one, by the names of their sockets on the shared port."""

from __future__ import annotations

import zlib

from ansible_collections.larkpool.htcondor.plugins.plugin_utils.model import Host, Site


def children(site: Site) -> list[str]:
    return [f"collector{number + 1}" for number in range(_count(site, "pool_child_collectors"))]


def brokers(site: Site) -> list[str]:
    return [f"ccb{number + 1}" for number in range(_count(site, "pool_ccb_collectors"))]


def child_of(host: Host, site: Site) -> str:
    """Where a host's daemons report. Nothing stands for the main collector."""
    return "" if host.is_access_point or host.is_central_manager else _one_of(site.once(children, site), host)


def broker_of(host: Host, site: Site) -> str:
    return _one_of(site.once(brokers, site), host)


def _count(site: Site, option: str) -> int:
    return (site.central_managers[0][option] or 0) if site.central_managers else 0


def _one_of(names: list[str], host: Host) -> str:
    return names[zlib.crc32(host.name.encode()) % len(names)] if names else ""
