"""Enough ports and file descriptors for the jobs and hosts that each daemon must serve."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Mapping

from ansible_collections.larkpool.htcondor.plugins.plugin_utils import collector_tree, paths
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.model import Host, Part, Problem, Site
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.places import place

FILE = "12-larkpool-capacity.conf"

JOBS, FILES = "pool_max_running_jobs", "pool_max_open_files"

_STOCK_JOBS = 10_000
_STOCK_DESCRIPTORS = {"COLLECTOR": 10_240, "SCHEDD": 4096}
_EPHEMERAL_PORTS = 28_232
_SPARE_PORTS = 5
_SPARE_DESCRIPTORS = 256
# A daemon stops accepting connections at this share of its limit.
_USABLE = 0.8


def plan(host: Host, site: Site) -> Part:
    own = site.once(_numbers, host["pool_config"])
    part = Part()
    for option in (JOBS, FILES):
        if host[option] is not None and host[option] < 1:
            part.problems.append(Problem(option, f"is {host[option]}", "Write a number above 0."))
            return part
    limit = own.get("MAX_JOBS_RUNNING", host[JOBS]) if host.is_access_point else 0
    if host.is_access_point and host[JOBS]:
        part.knobs["MAX_JOBS_RUNNING"] = host[JOBS]
    part.problems += _ports(host, site, own, limit)
    if host.is_central_manager:
        sockets = site.once(_busiest_collector, site)
        remedy = "spread the hosts with pool_child_collectors and pool_ccb_collectors"
        _descriptors(part, host, own, "COLLECTOR", sockets, f"{sockets:,} connections", remedy)
    if limit:
        _descriptors(part, host, own, "SCHEDD", limit, f"{limit:,} running jobs", f"lower {JOBS}")
    return part


def _numbers(knobs: Mapping[str, object] | None) -> dict[str, int]:
    texts = {str(name).upper(): str(value).strip() for name, value in (knobs or {}).items()}
    return {name: int(text) for name, text in texts.items() if text.isascii() and text.isdecimal() and len(text) < 12}


def _ports(host: Host, site: Site, own: Mapping[str, int], limit: int | None) -> Iterator[Problem]:
    at = place(host, site)
    if not (host.is_access_point or host.is_execute_point):
        return
    # The inventory seldom tells a worker's cores, and then one job must fit.
    jobs = (_STOCK_JOBS if limit is None else limit) + own.get("NUM_CPUS", 1) * host.is_execute_point
    ranges: list[tuple[str, int, int]] = []
    if not at.port:
        listening = _size(own, "IN_") or (at.port_range and at.port_range[1] - at.port_range[0] + 1) or _size(own, "")
        if listening or limit:
            ranges.append(("pool_port_range", listening or _EPHEMERAL_PORTS, 5))
    if calling := _size(own, "OUT_") or _size(own, ""):
        ranges.append(("pool_config", calling, 2))
    for variable, size, each in ranges:
        if size < (needed := _SPARE_PORTS + each * jobs):
            message = f"leaves HTCondor {size:,} ports, and {jobs:,} running job(s) need {needed:,}"
            fewer = f", or set {JOBS if host.is_access_point else 'NUM_CPUS'} to {(size - _SPARE_PORTS) // each}"
            remedy = "Widen the range" + ("" if at.port else ", turn pool_shared_port on")
            yield Problem(variable, message, remedy + (fewer if size >= _SPARE_PORTS + each else "") + ".")


def _size(own: Mapping[str, int], prefix: str) -> int:
    low, high = own.get(f"{prefix}LOWPORT"), own.get(f"{prefix}HIGHPORT")
    return max(1, high - low + 1) if low and high else 0


def _busiest_collector(site: Site) -> int:
    """Each daemon keeps a connection open for its updates, and each that listens itself one to its broker."""
    sockets: collections.Counter[tuple[str, str]] = collections.Counter()
    for host in site.hosts.values():
        daemons = 1 + host.is_access_point + host.is_execute_point
        child = collector_tree.child_of(host, site)
        for manager in site.central_managers:
            sockets[manager.name, child] += daemons
        for manager in paths.brokers_of(host, site):
            listeners = 1 if place(host, site).port else daemons + _most_jobs(host, site)
            sockets[manager.name, collector_tree.broker_of(host, site)] += listeners
    return max(sockets.values(), default=0)


def _most_jobs(host: Host, site: Site) -> int:
    return (
        (host[JOBS] or _STOCK_JOBS)
        if host.is_access_point
        else site.once(_numbers, host["pool_config"]).get("NUM_CPUS", 64)
    )


def _descriptors(
    part: Part, host: Host, own: Mapping[str, int], daemon: str, sockets: int, load: str, less: str
) -> None:
    knob, needed = f"{daemon}_MAX_FILE_DESCRIPTORS", int((sockets + _SPARE_DESCRIPTORS) / _USABLE)
    message = f"is too low for the {daemon.lower()}'s {load}, which need {needed:,} file descriptors"
    if own.get(knob, needed) < needed:
        part.problems.append(Problem(f"pool_config.{knob}", message, "Remove it, and Larkpool sets enough."))
    elif host[FILES] < needed:
        part.problems.append(Problem(FILES, message, f"Raise the host's limit and this variable, or {less}."))
    elif needed > _STOCK_DESCRIPTORS[daemon]:
        # In large steps, as a change restarts the daemon.
        part.knobs[knob] = min(1 << needed.bit_length(), host[FILES])
