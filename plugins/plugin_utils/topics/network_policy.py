"""What each node's agent needs to tell whose a job is, to hold it to the site's rules and to report it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils import network_rules
from ansible_collections.larkpool.htcondor.plugins.module_utils.address_ranges import parse_range
from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import AGENT
from ansible_collections.larkpool.htcondor.plugins.module_utils.network_rules import ISOLATE, KEEP_INSIDE, Rule
from ansible_collections.larkpool.htcondor.plugins.plugin_utils import job_space, wan
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.job_space import DHCP_POOLS, SITE_NETWORKS
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.members import by_user, domain_of
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.model import Host, Part, Problem, Site
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.places import place

POLICY, BLOCK_SIZE = "job_network_policy", "job_network_project_ports"
_BLOCK_SIZES = (256, 512, 1024, 2048, 4096, 8192)


def check(site: Site) -> Iterator[Problem]:
    yield from site.disagreement(POLICY, site.execute_points)
    yield from site.disagreement(SITE_NETWORKS, [host for host in site.everyone.values() if host[SITE_NETWORKS]])
    for host in site.everyone.values():
        for option in (SITE_NETWORKS, DHCP_POOLS):
            yield from site.once(_unreadable, option, host[option])
    ruled = any(host[POLICY] for host in site.everyone.values())
    if ruled and not any(host[POLICY] for host in site.execute_points):
        yield Problem(POLICY, "is set for no execute point, so it would bind no job", "Set it in group_vars/all.")
    open_nodes = tuple(host.name for host in site.execute_points if not job_space.is_shaped(host))
    if open_nodes and (ruled or site.sdn_switches):
        effect = f"escape {POLICY}" if ruled else "count as unclassified on the WAN link"
        message = f"is off, so jobs here {effect}"
        yield Problem("job_network_enabled", message, "Turn it on.", open_nodes, warning=not ruled)
    if site.sdn_controllers and not site.once(job_space.of_site, site)["complete"]:
        message = "is required where jobs take DHCP addresses, so that the controller knows which a node may claim"
        yield Problem(DHCP_POOLS, message, "List the server's ranges.")


def plan(host: Host, site: Site) -> Part | None:
    if not job_space.is_shaped(host):
        return None
    domain = site.once(domain_of, host["pool_uid_domain"], host["pool_name"])
    rules, problems = site.once(_rules, host[POLICY], domain, host["pool_projects"], site)
    if host[BLOCK_SIZE] not in _BLOCK_SIZES:
        remedy = f"Choose from {', '.join(map(str, _BLOCK_SIZES))}."
        problems = [*problems, Problem(BLOCK_SIZE, f"is {host[BLOCK_SIZE]}", remedy)]
    settings = {
        "domain": domain,
        "projects": site.once(_names, host["pool_projects"]),
        "members": site.once(by_user, host["pool_projects"], domain),
        "rules": rules,
        "site_networks": site.once(job_space.site_networks, site),
        "job_space": site.once(job_space.of_site, site),
        "condor_hosts": site.once(_condor_hosts, site),
        "controllers": site.once(wan.controllers, site),
        "block_size": host[BLOCK_SIZE] if site.sdn_switches else 0,
    }
    enrolment = wan.enrolment(host, site, AGENT.name) if site.sdn_controllers else None
    return Part(params={"settings": settings, "enrolment": enrolment}, problems=problems)


def _unreadable(option: str, texts: Sequence[str] | None) -> list[Problem]:
    problems = []
    for text in texts or ():
        try:
            parse_range(text)
        except ValueError as error:
            problems.append(Problem(option, f"{text!r:.80} won't do: {error}", "Write it like 192.0.2.0/24."))
    return problems


def _rules(
    given: Sequence[Mapping[str, Any]], domain: str, projects: Sequence[Mapping[str, Any]], site: Site
) -> tuple[list[Rule], list[Problem]]:
    if len(given) > network_rules.MAX_RULES:
        return [], [Problem(POLICY, f"has more than {network_rules.MAX_RULES} rules", "List several users in one.")]
    rules, problems, names = [], [], _names(projects)
    for index, each in enumerate(given):
        try:
            rules.append({**network_rules.parse_rule(each, domain, names), "source": f"{POLICY}[{index}]"})
        except ValueError as error:
            problems.append(Problem.of_error(f"{POLICY}[{index}]", error))
    actions = {rule["action"] for rule in rules}
    if KEEP_INSIDE in actions and not site.once(job_space.site_networks, site):
        problems.append(Problem(SITE_NETWORKS, f"is required by {KEEP_INSIDE}", "List the site's own networks."))
    if ISOLATE in actions and not site.once(job_space.of_site, site)["complete"]:
        message = f"is required by {ISOLATE} where jobs take DHCP addresses"
        problems.append(Problem(DHCP_POOLS, message, "List the server's ranges."))
    return rules, problems


def _names(projects: Sequence[Mapping[str, Any]]) -> list[str]:
    return [project["name"] for project in projects]


def _condor_hosts(site: Site) -> list[str]:
    """Whom a starter talks to besides its own host: access points, and the managers as brokers."""
    hosts = (*site.central_managers, *site.access_points)
    return sorted({address for host in hosts for address in place(host, site).doors.values()})
