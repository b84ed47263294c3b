"""The collectors that each manager runs besides its main one, by the names of their sockets on the shared port."""

from __future__ import annotations

import hashlib
import math

from ansible_collections.larkpool.htcondor.plugins.module_utils.extra_collectors import BROKER, CHILD
from ansible_collections.larkpool.htcondor.plugins.plugin_utils import paths
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.model import Host, Site

CHILDREN, BROKERS = "pool_child_collectors", "pool_ccb_collectors"
LIMIT = 256

# From benchmarks/collectors.py: see docs/availability.md.
WORKERS_PER_CHILD = 250
WORKERS_WITHOUT_CHILD = 1000
HOSTS_PER_BROKER = 2000
HOSTS_WITHOUT_BROKER = 500


def children(site: Site) -> list[str]:
    return site.once(_children, site)


def brokers(site: Site) -> list[str]:
    return site.once(_brokers, site)


def child_of(host: Host, site: Site) -> str:
    """Where a host's daemons report. Nothing stands for the main collector."""
    return _one_of(children(site), host) if _is_worker(host) else ""


def broker_of(host: Host, site: Site) -> str:
    return _one_of(brokers(site), host)


def _is_worker(host: Host) -> bool:
    return not (host.is_access_point or host.is_central_manager)


def _children(site: Site) -> list[str]:
    workers = sum(map(_is_worker, site.execute_points))
    by_rule = math.ceil(workers / WORKERS_PER_CHILD) if workers > WORKERS_WITHOUT_CHILD else 0
    return _names(site, CHILDREN, CHILD, by_rule)


def _brokers(site: Site) -> list[str]:
    hosts = len(paths.registered(site))
    return _names(site, BROKERS, BROKER, math.ceil(hosts / HOSTS_PER_BROKER) if hosts > HOSTS_WITHOUT_BROKER else 0)


def _names(site: Site, option: str, stem: str, by_rule: int) -> list[str]:
    given = site.central_managers[0][option] if site.central_managers else 0
    return [f"{stem}{number + 1}" for number in range(min(LIMIT, by_rule if given is None else given))]


def _one_of(names: list[str], host: Host) -> str:
    """By the host's name alone, and so that one more collector takes hosts from the others but moves none between them.

    As if collectors were added one by one, and the n-th took each host with a chance of 1 in n. Each draw gives the
    next one that does.
    """
    chosen = following = 0
    while following < len(names):
        chosen = following
        draw = int.from_bytes(hashlib.sha256(f"{chosen} {host.name}".encode()).digest()[:4]) + 1
        following = (chosen + 1) * 2**32 // draw
    return names[chosen] if names else ""
