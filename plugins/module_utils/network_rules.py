"""Network policy: rules as admins write them, whom each binds, and what it makes of a destination.

Rules only deny, so their order means nothing: traffic passes if every rule that binds its job lets it.
"""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils import accounting
from ansible_collections.larkpool.htcondor.plugins.module_utils.address_ranges import Address, parse_range
from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import STATE_DIR

BLOCK, ISOLATE, KEEP_INSIDE = ACTIONS = ("block", "isolate", "keep_inside")
PROTOCOLS = ("tcp", "udp")
MAX_RULES, MAX_EXCEPTIONS, MAX_NAMES = 1_000, 1_000, 10_000
LIVE_FILE = f"{STATE_DIR}/live-rules.json"
"""Exists while a node has rules of operators."""
_PORTS = re.compile(r"(\d{1,5})(?:\s*-\s*(\d{1,5}))?", re.A)

Rule = dict[str, Any]
"""``action``, ``users`` (with their domains), ``projects``, ``allow`` and, on a node, ``source``."""


def parse_rule(given: Mapping[str, Any], domain: str, projects: Iterable[str]) -> Rule:
    """The one spelling of a rule. Raises ValueError with the cause."""
    action, allow = given["action"], given.get("allow") or ()
    users, named = given.get("users") or (), given.get("projects") or ()
    if len(users) + len(named) > MAX_NAMES or len(allow) > MAX_EXCEPTIONS:
        raise ValueError(f"a rule holds up to {MAX_NAMES} users and projects, and {MAX_EXCEPTIONS} exceptions")
    if bool(users or named) == bool(given.get("everyone")):
        raise ValueError("say whom the rule binds: give either users and projects, or everyone: true")
    known = {name.lower(): name for name in projects}
    if allow and action == ISOLATE:
        raise ValueError("isolate takes no allow: it binds only traffic between jobs")
    return {
        "action": action,
        "users": sorted({accounting.identity(user, domain) for user in users}),
        "projects": sorted({project_named(name, known) for name in named}),
        "allow": [_exception(each) for each in allow],
    }


def project_named(typed: str, known: Mapping[str, str]) -> str:
    """``known`` has the projects by their names in lower case."""
    if (name := known.get(typed.strip().lower())) is None:
        raise ValueError(f"{typed!r:.80} is not in pool_projects, which has {', '.join(known.values()) or 'none'}")
    return name


def _exception(given: Mapping[str, Any]) -> dict[str, Any]:
    ports = sorted({_port_range(text) for text in given.get("ports") or ()})
    networks = [parse_network(text) for text in given.get("networks") or ()]
    if not (networks or ports) or [] in (given.get("networks"), given.get("ports")):
        raise ValueError("an entry of allow needs networks, ports or both, and an empty list would mean any")
    if len(networks) + len(ports) > MAX_EXCEPTIONS:
        raise ValueError(f"an entry of allow holds up to {MAX_EXCEPTIONS} networks and ports")
    return {"networks": networks, "ports": [list(each) for each in ports], "protocol": given.get("protocol")}


def parse_network(text: str) -> str:
    try:
        return str(ipaddress.ip_network(text.strip().partition("%")[0]))
    except ValueError as error:
        raise ValueError(f"{error}: write an address, or a network such as 192.0.2.0/24") from error


def _port_range(text: object) -> tuple[int, int]:
    match = _PORTS.fullmatch(str(text).strip())
    first, last = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
    if not 0 < first <= last < 65536:
        raise ValueError(f"{text!r:.40} is not a port, or a range such as 1094-1095")
    return first, last


def binding(rules: Iterable[Rule], user: str, project: str) -> list[Rule]:
    return [
        rule
        for rule in rules
        if user in rule["users"] or project in rule["projects"] or not (rule["users"] or rule["projects"])
    ]


def describe(rule: Rule) -> str:
    whom = [*rule["users"], *(f"project {name}" for name in rule["projects"])] or ["everyone"]
    return f"{rule['action']} {', '.join(whom[:5])}" + f" and {len(whom) - 5} more" * (len(whom) > 5)


def within(address: Address, ranges: Iterable[str]) -> bool:
    return any(parse_range(text).holds(address) for text in ranges)


def refusal(rule: Rule, address: Address, port: int | None, protocol: str, site_networks: Sequence[str]) -> str:
    """Why a ``block`` or ``keep_inside`` rule stops traffic to this destination, or nothing if it passes."""
    for each in rule["allow"]:
        if (
            (not each["networks"] or within(address, each["networks"]))
            and (not each["ports"] or any(first <= (port or 0) <= last for first, last in each["ports"]))
            and each["protocol"] in (None, protocol)
        ):
            return ""
    if rule["action"] == BLOCK:
        return "no exception covers it"
    return "" if within(address, site_networks) else f"{address} is outside the site, and no exception covers it"
