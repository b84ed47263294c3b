"""``pool_flock_to`` and ``pool_flock_from``: jobs that run in another pool, whose hosts this inventory doesn't know."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils import idtokens, outside_claims
from ansible_collections.larkpool.htcondor.plugins.plugin_utils import outside_jobs
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.addresses import is_name
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.host_tokens import FLOCK, IDENTITY
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.invitations import WANT_GUEST, parse_manager
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.members import by_user, domain_of
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.model import Host, Part, Problem, Site
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.outside_jobs import strings

FILE = outside_claims.FLOCKING_FILE

TO, FROM = "pool_flock_to", "pool_flock_from"
MAX_POOLS = 100
WANT_FLOCKING = "WantFlocking"


def check(site: Site) -> Iterator[Problem]:
    yield from site.disagreement(FROM, site.central_managers)
    for option, readers, kind in (TO, site.access_points, "access point"), (FROM, site.central_managers, "manager"):
        stray = tuple(host.name for host in site.hosts.values() if host[option])
        if stray and not any(host[option] for host in readers):
            yield Problem(option, f"is set for no {kind}, so it does nothing", "Set it there.", stray)


def plan(host: Host, site: Site) -> Part | None:
    if not (host[TO] and host.is_access_point) and not (host[FROM] and host.is_central_manager):
        return None
    part, domain = Part(), domain_of(host["pool_uid_domain"], host["pool_name"])
    if max(len(host[TO]), len(host[FROM])) > MAX_POOLS:
        return Part(problems=[Problem(f"{TO}, {FROM}", f"list more than {MAX_POOLS} pools", "Remove some.")])
    if host[TO] and host.is_access_point:
        _send(part, host, site, domain)
    if host[FROM] and host.is_central_manager:
        _receive(part, host, site, domain)
    return part


def _send(part: Part, host: Host, site: Site, domain: str) -> None:
    collectors: list[str] = []
    open_to_all: list[str] = []
    for number, pool in enumerate(host[TO]):
        theirs = domain_of(pool["uid_domain"], pool["name"])
        faults = list(_faults_of_target(pool, theirs, host["pool_name"], domain))
        try:
            collectors += map(parse_manager, pool["managers"])
        except ValueError as error:
            part.problems.append(Problem.of_error(f"{TO}[{number}].managers", error))
        if [other["name"] for other in host[TO]].index(pool["name"]) != number:
            faults.append(Problem("name", "is listed twice", "Merge the two entries."))
        part.problems += [Problem(f"{TO}[{number}].{f.variable}", f.message, f.remedy, (), f.warning) for f in faults]
        open_to_all += [theirs] if pool["jobs"] == "all" and not faults else []
    part.knobs["FLOCK_TO"] = collectors
    part.params["sends"] = True
    # The schedd's ad goes to the other pool too. With this on, it holds a secret that administers the schedd.
    part.fixed["SCHEDD.SEC_ENABLE_REMOTE_ADMINISTRATION"] = False
    willing = f"JOB.{WANT_FLOCKING} =?= true"
    if open_to_all:
        willing += f" || JOB.{WANT_FLOCKING} =!= false && member(SLOT.UidDomain, {strings(open_to_all)}) =?= true"
    if host["pool_guests"]:  # they have domains of their own too
        willing += f" || {outside_claims.SENT_BY_GUEST} && JOB.{WANT_GUEST} =?= true"
    outside_jobs.restrict(part, site, outside_claims.OWN_DOMAIN, willing, WANT_FLOCKING)


def _faults_of_target(pool: Mapping[str, Any], theirs: str, name: str, domain: str) -> Iterator[Problem]:
    claims = idtokens.claims_of(pool["token"])
    again = f"Have the admin of {pool['name']:.80} run invite_access_point"
    if not is_name(pool["name"]) or not is_name(theirs):
        yield Problem("name", "is no pool's name", "Write the other inventory's pool_name.")
    elif pool["name"] == name or theirs == domain:
        yield Problem("name", "has this pool's own name or users' domain", "Two pools need one each.")
    elif not pool["managers"]:
        yield Problem("managers", "is empty", "List the other pool's central managers.")
    elif not claims or len(idtokens.lines(pool["token"])) != 1:
        yield Problem("token", "is not one token", "Give the content of the file that invite_access_point made.")
    elif claims.get("iss") != pool["name"]:
        yield Problem(
            "token", f"is from {claims.get('iss')!r:.80}, not {pool['name']}", "Correct the name or the token."
        )
    elif f"@{FLOCK}" in str(claims.get("sub")) and not claims["sub"].endswith(f"@{FLOCK}{domain}"):
        yield Problem("token", f"is for another pool than {domain}", f"{again} with pool_invite_from={domain}.")
    elif idtokens.has_lapsed(claims, time.time()):
        yield Problem("token", "has lapsed, so no job flocks there", f"{again} again.", warning=True)


def _receive(part: Part, host: Host, site: Site, domain: str) -> None:
    domains = []
    for number, pool in enumerate(host[FROM]):
        if not is_name(pool["name"]) or pool["name"].lower() == domain:
            remedy = "Write the domain of the other pool's users, which must differ from this pool's."
            part.problems.append(Problem(f"{FROM}[{number}].name", f"is {pool['name']!r:.80}", remedy))
            continue
        domains.append(pool["name"].lower())
        if not pool["trusted"] and (stake := site.once(_at_stake, site)):
            message = f"is required, as root on an access point of {pool['name']} can give a job any owner, and {stake}"
            part.problems.append(Problem(f"{FROM}[{number}].trusted", message, "Set it to true if you trust them so."))
    part.params["from"] = domains
    part.append["ALLOW_ADVERTISE_SCHEDD"] = [f"*@{FLOCK}{each}" for each in domains]
    # The negotiator charges a submitter by its name, and takes what comes before a dot for one of this pool's projects.
    own_user = (
        f'splitUserName(TARGET.Name)[1] == substr({IDENTITY}[1], {len(FLOCK)}) && size(split(TARGET.Name, "@")) == 2'
    )
    if projects := host["pool_projects"]:
        members = by_user(projects, domain)
        granted = [f"{each}.{user}" for user in members if user.partition("@")[2] in domains for each in members[user]]
        names = strings(project["name"] for project in projects)
        own_user += f' && (!member(split(TARGET.Name, ".@")[0], {names}) || member(TARGET.Name, {strings(granted)}))'
    foreign = f'substr({IDENTITY}[1], 0, {len(FLOCK)}) == "{FLOCK}"'
    is_schedd = 'TARGET.MyType == "Scheduler" && splitSlotName(TARGET.Name)[1] == TARGET.Machine'
    part.require["COLLECTOR_REQUIREMENTS"] = f"!({foreign}) || {is_schedd} || {own_user}"


def _at_stake(site: Site) -> str:
    for host in site.execute_points:
        if host["pool_shared_homes"] or host.is_access_point:
            return f"{host.name} runs jobs as their owner"
        if host["job_network_policy"]:
            return "job_network_policy goes by the owner"
    return ""
