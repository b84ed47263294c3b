"""``pool_projects``: accounting groups that users cannot forge, and their quotas."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils import accounting
from ansible_collections.larkpool.htcondor.plugins.module_utils.accounting import NO_PROJECT
from ansible_collections.larkpool.htcondor.plugins.module_utils.accounting import PROJECT_ATTRIBUTE as PROJECT
from ansible_collections.larkpool.htcondor.plugins.plugin_utils import job_policy, members
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.model import Host, Part, Problem, Site

FILE = "40-larkpool-projects.conf"

MAX_PROJECTS = 2_000
MAX_MEMBERSHIPS = 50_000

Projects = list[dict[str, Any]]

# With these, GROUP_QUOTA_<name> would be another knob.
_RESERVED = re.compile(r"dynamic_.*|max_allocation_rounds|round_robin_rate", re.I)
_REFUSAL = "LarkpoolProjectRefusal"
_NICE_IGNORED = "LarkpoolNiceIgnored"


def check(site: Site) -> Iterable[Problem]:
    return site.disagreement("pool_projects", site.everyone.values())


def plan(host: Host, site: Site) -> Part | None:
    projects = host["pool_projects"]
    if problems := site.once(_problems, projects):
        return Part(problems=problems)
    part = Part()
    domain = host["pool_uid_domain"] or host["pool_name"] or ""
    if projects and host.is_execute_point and host["pool_exact_quotas"]:
        _match_job_by_job(part, host)
    if projects and (host.is_central_manager or host.is_access_point):
        # Central managers have the map for condor_user, which sets a user's priority in each of their projects.
        part.fixed[accounting.MAP_KNOB] = site.once(_user_map, projects, domain)
    if projects and host.is_central_manager:
        _set_quotas(part, projects, host)
    if projects and host.is_access_point:
        _assign_groups(part, domain)
    elif host.is_access_point:
        job_policy.transform(part, PROJECT, f'SET {PROJECT} ""')
    if host.is_access_point:
        job_policy.add_names(part, "IMMUTABLE_JOB_ATTRS", PROJECT)
        # Without it, a job that a factory makes later could bring attributes of its own past the transforms.
        part.fixed["TRANSFORM_FACTORY_AND_JOB_ADS"] = True
    return part


def _problems(projects: Projects) -> list[Problem]:
    memberships = sum(len(project["members"]) for project in projects)
    if len(projects) > MAX_PROJECTS or memberships > MAX_MEMBERSHIPS:
        message = f"is above the limit of {MAX_PROJECTS} projects or {MAX_MEMBERSHIPS} memberships"
        return [Problem("pool_projects", message, "Remove some.")]
    seen: dict[str, int] = {}
    problems = []
    for number, project in enumerate(projects):
        faults = list(_faults(project))
        if (first := seen.setdefault(project["name"].lower(), number)) != number:
            faults.append(("name", f"{project['name']} is also entry {first}; names ignore case", "Merge the two."))
        problems += [Problem(f"pool_projects[{number}].{key}", message, remedy) for key, message, remedy in faults]
    return problems


def _faults(project: dict[str, Any]) -> Iterator[tuple[str, str, str]]:
    name = project["name"]
    if not accounting.PROJECT_NAME.fullmatch(name):
        remedy = "Use up to 64 letters, digits and underscores, and start with a letter."
        yield "name", f"{name!r:.80} cannot be part of a knob's name", remedy
    elif _RESERVED.fullmatch(name) or name.lower() == NO_PROJECT:
        yield "name", f"GROUP_QUOTA_{name} means something else to HTCondor or Larkpool", "Choose another name."
    for member in project["members"]:
        try:
            accounting.identity(member, "")
        except ValueError as error:
            yield "members", str(error), "List each user, as alice or alice@example.org."
    if not 0 <= project["share"] <= 10**9:
        yield "share", f"{project['share']:g} is out of range", "Write a weight from 0 to 1000000000."
    if project["cpus"] is not None and not 0 <= project["cpus"] <= 10**9:
        yield "cpus", f"{project['cpus']} is out of range", "Write a number of cores."


def _user_map(projects: Projects, domain: str) -> str:
    return accounting.write_map(members.by_user(projects, domain))


def _set_quotas(part: Part, projects: Projects, host: Host) -> None:
    reserve = host["pool_no_project_percent"]
    if not 0 <= reserve < 100:
        part.problems.append(Problem("pool_no_project_percent", f"{reserve:g} is out of range", "Write 0 to 99."))
    total = sum(project["share"] for project in projects if project["cpus"] is None) or 1
    for project in projects:
        name = project["name"]
        if project["cpus"] is None:
            part.fixed[f"GROUP_QUOTA_DYNAMIC_{name}"] = round(project["share"] / total * (1 - reserve / 100), 12)
        else:
            part.fixed[f"GROUP_QUOTA_{name}"] = project["cpus"]
        surplus = host["pool_share_surplus"] if project["surplus"] is None else project["surplus"]
        part.fixed[f"GROUP_ACCEPT_SURPLUS_{name}"] = surplus
        if not surplus and not (project["share"] if project["cpus"] is None else project["cpus"]):
            message = f"{name} has no quota and takes no surplus, so its jobs never start"
            part.problems.append(Problem("pool_projects", message, "Give it a share.", warning=True))
    # HTCondor 23.9 counts the whole pool's use against jobs outside all groups, and starves them. So users in no
    # project have a group. Autoregroup adds a last round for jobs still outside: nice ones, and a former project's.
    part.fixed[f"GROUP_QUOTA_DYNAMIC_{NO_PROJECT}"] = reserve / 100
    part.fixed[f"GROUP_ACCEPT_SURPLUS_{NO_PROJECT}"] = part.fixed[f"GROUP_AUTOREGROUP_{NO_PROJECT}"] = True
    # Fixed quotas that add up to more than the pool shrink in proportion, rather than going to whoever asks first.
    part.knobs["NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION"] = False
    job_policy.add_names(part, "GROUP_NAMES", NO_PROJECT, *(project["name"] for project in projects))


def _match_job_by_job(part: Part, host: Host) -> None:
    """By default one match hands a schedd a whole node, which it fills whatever the quota."""
    part.knobs["CLAIM_PARTITIONABLE_LEFTOVERS"] = False
    # This lets the negotiator place many jobs on a node in one cycle. A slot that is cut this way ignores require_gpus.
    part.knobs["CONSUMPTION_POLICY"] = not (host["pool_gpus"] or "GPUS" in repr(host["pool_config"]).upper())


def _assign_groups(part: Part, local_domain: str) -> None:
    """Overwrite each job's accounting attributes from ``User``, which the schedd has checked against the connection."""
    name, domain = "splitUserName(User)[0]", "toLower(splitUserName(User)[1])"
    is_local = f"{domain} == {job_policy.text(local_domain)}"
    account = f'({is_local} ? {name} : strcat({name}, "_at_", join("_", split({domain}, "."))))'
    lookup = f'"{accounting.MAP_NAME}", strcat({name}, "@", {domain})'
    granted = f'userMap({lookup}, {PROJECT}, "")'
    nice, none = '"nice-user"', f'"{NO_PROJECT}"'
    # accounting_group_user alone puts a user's name, not a group's, in AccountingGroup.
    asked = (
        'isString(AccountingGroup) && AccountingGroup =!= "" && AccountingGroup =!= AcctGroupUser'
        ' ? split(AccountingGroup, ".")[0] : (isString(AcctGroup) ? AcctGroup : "")'
    )
    refusal = (
        f'strcat(User, " is not in the project \\"", {PROJECT}, "\\". ", {granted} == "" ? "They are in no project:'
        f' leave accounting_group out." : strcat("Set accounting_group to one of: ", join(",", userMap({lookup}))))'
    )
    job_policy.transform(
        part,
        PROJECT,
        # An EVALSET that fails leaves the attribute as it was, so each one that reads the user's text starts safe.
        f'SET {PROJECT} ""',
        f"EVALSET {PROJECT} {asked}",
        f"SET {_REFUSAL} undefined",
        f'EVALSET {_REFUSAL} member({PROJECT}, {{"", {nice}, {none}, {granted}}})'
        f" || {job_policy.FROM_ACCEPTED_WORK} ? undefined : {refusal}",
        f'EVALSET {_NICE_IGNORED} {PROJECT} =?= {nice} && {granted} != "" ? true : undefined',
        f'EVALSET AcctGroup {granted} != "" ? {granted} : ({PROJECT} =?= {nice} ? {nice} : {none})',
        f'EVALSET {PROJECT} AcctGroup == {none} || AcctGroup == {nice} ? "" : AcctGroup',
        f"EVALSET AcctGroupUser {account}",
        'EVALSET AccountingGroup strcat(AcctGroup, ".", AcctGroupUser)',
    )
    job_policy.add_names(part, "SCHEDD_CLASSAD_USER_MAP_NAMES", accounting.MAP_NAME)
    job_policy.add_names(part, "IMMUTABLE_JOB_ATTRS", "AcctGroup", "AcctGroupUser", "AccountingGroup")
    job_policy.refuse_at_submit(part, PROJECT, f"isString({_REFUSAL})", _REFUSAL)
    notice = f'strcat("nice_user does not lower the priority of a job in a project. This one counts for ", {PROJECT})'
    job_policy.refuse_at_submit(part, "LarkpoolNice", _NICE_IGNORED, notice, only_warn=True)
