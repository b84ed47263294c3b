"""Which jobs may leave the site, for a guest or for another pool. The schedd decides, since those can't be trusted to."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable

from ansible_collections.larkpool.htcondor.plugins.module_utils import network_rules
from ansible_collections.larkpool.htcondor.plugins.module_utils.accounting import PROJECT_ATTRIBUTE
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.job_policy import text
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.members import domain_of
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.model import Part, Site

_KNOB = "START_VANILLA_UNIVERSE"


def restrict(part: Part, site: Site, inside: str, willing: str) -> None:
    """A job gets a slot that is not ``inside`` only if it is ``willing``, and no network policy confines it.

    Unlike a transform, this also holds for jobs that are queued already, and each time that a claim is used again.
    """
    part.knobs[_KNOB] = f"$({_KNOB}:true)"
    part.require[_KNOB] = f"{inside} || ({willing}) && !({site.once(_confined, site)})"


def strings(names: Iterable[str]) -> str:
    return "{" + ", ".join(map(text, names)) + "}"


def _confined(site: Site) -> str:
    users: set[str] = set()
    projects: set[str] = set()
    for host in site.execute_points[:1]:
        domain = domain_of(host["pool_uid_domain"], host["pool_name"])
        known = [project["name"] for project in host["pool_projects"]]
        for given in host["job_network_policy"] or ():
            if given["action"] == network_rules.ISOLATE:
                continue
            if given.get("everyone"):
                return "true"
            with contextlib.suppress(ValueError):  # the topic network_policy reports it
                rule = network_rules.parse_rule(given, domain, known)
                users.update(rule["users"])
                projects.update(rule["projects"])
    bound = {"User": users, PROJECT_ATTRIBUTE: projects}
    clauses = [f'member(JOB.{name} ?: "", {strings(sorted(values))})' for name, values in bound.items() if values]
    return " || ".join(clauses) or "false"
