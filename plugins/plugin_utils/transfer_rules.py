"""The rules that give each transfer its queue, as the watcher gets them."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping, Sequence
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils import accounting
from ansible_collections.larkpool.htcondor.plugins.module_utils.transfer_files import is_within
from ansible_collections.larkpool.htcondor.plugins.module_utils.wan_queues import UNCLASSIFIED
from ansible_collections.larkpool.htcondor.plugins.plugin_utils import wan
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.model import Host, Problem, Site
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.options import nearest

RULES = "transfer_server_rules"
_MOST_RULES = 1000
Rule = Mapping[str, Any]


def tidy(path: str) -> str | None:
    """None unless it is a full path that needs no host to be understood."""
    if not path.startswith("/") or ".." in path.split("/") or not path.isprintable():
        return None
    return posixpath.normpath("/" + path.lstrip("/"))


def read(host: Host, site: Site, domain: str, exports: Sequence[str], problems: list[Problem]) -> list[Rule]:
    if len(host[RULES]) > _MOST_RULES:
        problems.append(Problem(RULES, f"has more than {_MOST_RULES} rules", "Match by project or by a parent."))
        return []
    queues = {**site.once(wan.queue_names, site), UNCLASSIFIED: ""}
    projects = {project["name"].lower(): project["name"] for project in host["pool_projects"]}
    rules: list[Rule] = []
    earlier: dict[tuple[str | None, ...], int] = {}
    for index, given in enumerate(host[RULES]):
        where, before = f"{RULES}[{index}]", len(problems)
        rule = {
            "queue": _name(given["queue"], queues, f"{where}.queue", f"pool_projects or {wan.NAMED}", problems),
            "project": _name(given["project"], projects, f"{where}.project", "pool_projects", problems),
            "user": _user(given["user"], domain, f"{where}.user", problems),
            "directory": _directory(given["directory"], exports, f"{where}.directory", problems),
        }
        if all(problem.warning for problem in problems[before:]):
            if (first := _hidden_by(rule, earlier)) is not None:
                message = f"never applies, as {RULES}[{first}] matches first"
                problems.append(Problem(where, message, "Put the narrower rule first.", warning=True))
            earlier.setdefault((rule["project"], rule["user"], rule["directory"]), index)
            rules.append(rule)
    return rules


def slowest_first(site: Site, rules: Sequence[Rule]) -> list[str]:
    """Queues by their maximum and then their guarantee. Where only hardware knows those, a later rule's is slower."""
    return site.once(_by_rates, site) or list(dict.fromkeys(rule["queue"] for rule in reversed(rules)))


def _by_rates(site: Site) -> list[str]:
    switch = next((each for each in site.sdn_switches if each["sdn_switch_type"] != "hardware"), None)
    queues = sorted(wan.link(switch).queues if switch else (), key=lambda queue: (queue.max_rate, queue.rate))
    return ["" if queue.name == UNCLASSIFIED else queue.name for queue in queues]


def _name(typed: str | None, known: Mapping[str, str], where: str, source: str, problems: list[Problem]) -> str | None:
    if typed is not None and typed.lower() not in known:
        remedy = f"Did you mean {meant}?" if (meant := nearest(typed, known)) else f"Add it to {source}."
        problems.append(Problem(where, f"{typed!r:.80} is not in {source}", remedy))
    return None if typed is None else known.get(typed.lower())


def _user(typed: str | None, domain: str, where: str, problems: list[Problem]) -> str | None:
    try:
        user = None if typed is None else accounting.identity(typed, domain)
    except ValueError as error:
        problems.append(Problem(where, f"{error!s:.200}", "Name one account."))
        return None
    if user and not user.endswith(f"@{domain}"):
        problems.append(Problem(where, f"{user} is not a local account", f"Name one of the domain {domain}."))
    return user


def _directory(typed: str | None, exports: Sequence[str], where: str, problems: list[Problem]) -> str | None:
    if typed is None:
        return None
    directory = tidy(typed.removesuffix("/*") or "/")
    if not directory or "*" in directory:
        problems.append(Problem(where, f"{typed!r:.80} is not a directory", "Give a full path, with no `..` or `*`."))
    elif exports and not any(is_within(directory, each) or is_within(each, directory) for each in exports):
        remedy = "Correct it, or add it to transfer_server_exports."
        problems.append(Problem(where, f"{directory!r:.80} is not exported", remedy, warning=True))
    return directory


def _hidden_by(rule: Rule, earlier: Mapping[tuple[str | None, ...], int]) -> int | None:
    parts = (rule["directory"] or "").split("/")
    parents = [None, *("/".join(parts[:count]) or "/" for count in range(1, len(parts) + 1))]
    wider = ((p, u, d) for p in (None, rule["project"]) for u in (None, rule["user"]) for d in parents)
    return min((earlier[key] for key in wider if key in earlier), default=None)
