"""Which jobs may leave the site, for a guest or for another pool. Only the schedd can be trusted to decide."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable

from ansible_collections.larkpool.htcondor.plugins.module_utils import network_rules
from ansible_collections.larkpool.htcondor.plugins.module_utils.accounting import PROJECT_ATTRIBUTE
from ansible_collections.larkpool.htcondor.plugins.module_utils.outside_claims import KNOB
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.job_policy import text
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.members import domain_of
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.model import Part, Site


def restrict(part: Part, site: Site, inside: str, willing: str, attribute: str) -> None:
    """A job gets a slot that is not ``inside`` only if it is ``willing``, and no network policy confines it.

    Unlike a transform, this also holds for jobs that are queued already, and each time that a claim is used again.
    The schedd first evaluates it with no SLOT, and with no JOB, and gives up on false. So ``inside`` must not be false
    without a slot. ``attribute`` is the job's that ``willing`` reads.
    """
    part.knobs[KNOB] = f"$({KNOB}:true)"
    part.require[KNOB] = f"{inside} || (JOB.ClusterId > 0 ? ({willing}) && !({site.once(_confined, site)}) : false)"
    # One job stands for all that are alike in these, when the schedd asks for slots.
    part.append["ADD_SIGNIFICANT_ATTRIBUTES"] = [attribute, PROJECT_ATTRIBUTE]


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
    clauses = [f"member(JOB.{name}, {strings(sorted(values))}) =?= true" for name, values in bound.items() if values]
    return " || ".join(clauses) or "false"
