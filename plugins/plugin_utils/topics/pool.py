"""The daemons of each host, their slots and their package."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_versions import parse_version
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.addresses import is_name
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.managers import negotiators
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.model import CENTRAL_MANAGERS, Host, Part, Problem, Site

FILE = "10-larkpool-pool.conf"

_NAME_REMEDY = "Use letters, digits, dots, hyphens and underscores, and start with a letter or digit."
_URL = re.compile(r"(https?|file)://[^\s$#]+")


def check(site: Site) -> Iterable[Problem]:
    if not site.central_managers:
        yield Problem(f"group {CENTRAL_MANAGERS}", "has no host", "Put one in it. It may be in the other groups too.")
    for option in ("pool_name", "pool_uid_domain"):
        yield from site.disagreement(option, site.everyone.values())


def plan(host: Host, site: Site) -> Part:
    part = Part(problems=list(_problems(host)))
    daemons = [
        *(["COLLECTOR"] if host.is_central_manager else []),
        *(["NEGOTIATOR"] if host in negotiators(site) else []),
        *(["SCHEDD"] if host.is_access_point else []),
        *(["STARTD"] if host.is_execute_point else []),
    ]
    part.append = {"DAEMON_LIST": daemons}
    part.fixed = {"UID_DOMAIN": host["pool_uid_domain"] or host["pool_name"]}
    part.knobs = {
        "COLLECTOR_NAME": host["pool_name"],
        # The default is to evict every job when the package changes.
        "MASTER_NEW_BINARY_RESTART": "NEVER",
        "FILESYSTEM_DOMAIN": "$(UID_DOMAIN)" if host["pool_shared_homes"] else "$(FULL_HOSTNAME)",
    }
    if host.is_execute_point:
        part.knobs |= _execute_point(host)
    part.params = {
        "daemons": daemons,
        "package": _package(host, part.problems),
        "confirm_timeout": host["pool_confirm_timeout"],
        "roll": _roll(host["pool_roll_timeout"]),
    }
    return part


def _roll(timeout: int) -> dict[str, int]:
    """A long wait is many short calls, so that it survives a connection's idle limit and shows progress."""
    calls = max(1, math.ceil(timeout / 120))
    return {"retries": max(1, calls - 1), "seconds": math.ceil(timeout / max(2, calls))}


def _execute_point(host: Host) -> dict[str, Any]:
    # A job from this very host skips file transfer, so it must run as the owner of its files.
    as_owner = host["pool_shared_homes"] or host.is_access_point
    return {
        "NUM_SLOTS_TYPE_1": 1,
        "SLOT_TYPE_1": "100%",
        "SLOT_TYPE_1_PARTITIONABLE": True,
        "STARTER_ALLOW_RUNAS_OWNER": as_owner,
        "TRUST_UID_DOMAIN": as_owner,
        **({"use feature": "GPUs"} if host["pool_gpus"] else {"STARTD_DETECT_GPUS": False}),
    }


def _package(host: Host, problems: list[Problem]) -> dict[str, str]:
    version, source, url = "", host["pool_package_source"], host["pool_repository_url"].rstrip("/")
    example = 'Write a series or a release in quotes, as in "25.0", "25.x" or "25.0.3".'
    if host["pool_version"] is not None:
        try:
            version = parse_version(host["pool_version"])
        except ValueError as error:
            problems.append(Problem("pool_version", str(error), example))
    elif source == "htcondor":
        problems.append(Problem("pool_version", "is required to choose one of HTCondor's repositories", example))
    if not _URL.fullmatch(url):
        problems.append(Problem("pool_repository_url", f"{url!r} is not a URL", "Start it with https:// or file://."))
    return {"source": source, "version": version, "url": url, "update": host["pool_update"]}


def _problems(host: Host) -> Iterable[Problem]:
    for option in ("pool_name", "pool_uid_domain"):
        if host[option] and not is_name(host[option]):
            yield Problem(option, f"{host[option]!r:.80} can't be a domain in HTCondor", _NAME_REMEDY)
    if "/" in host.name or host.name in (".", ".."):
        yield Problem("inventory_hostname", "is no name for a host", _NAME_REMEDY)
    for option in ("pool_confirm_timeout", "pool_roll_timeout"):
        if host[option] < 0:
            yield Problem(option, "is negative", "Write a number of seconds.")
