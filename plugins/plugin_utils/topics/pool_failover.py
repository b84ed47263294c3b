"""Access points that share a spool, and run one schedd between them."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator

from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_guard import SCHEDD_GUARD, STATUS_FILES
from ansible_collections.larkpool.htcondor.plugins.module_utils.schedd_guard import AUTHENTICATION, STATE
from ansible_collections.larkpool.htcondor.plugins.plugin_utils import paths
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.addresses import is_name, parse_address
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.model import Host, Part, Problem, Site

# After pool_config, as it adds to whatever methods of authentication that leaves.
FILE = "91-larkpool-schedd-failover.conf"

NAME, SPOOL, TIMEOUT = "pool_failover_name", "pool_failover_spool", "pool_failover_timeout"

_PATH = re.compile(r"(/[\w.+-]+){2,}", re.A)
# Above half of a job's lease, which is 2400 s unless the job says otherwise, running jobs could be lost.
_TIMEOUTS = range(10, 1201)


def check(site: Site) -> Iterator[Problem]:
    for name, members in site.once(_sets, site).items():
        names = tuple(host.name for host in members)
        if len(members) == 1:
            remedy = "Give a second access point the same name."
            yield Problem(NAME, f"is {name} on this host alone, so none can take over", remedy, names, warning=True)
        for option, value in ((SPOOL, _spool), (TIMEOUT, lambda host: host[TIMEOUT])):
            if len({*map(value, members)}) > 1:
                yield Problem(option, f"differs between the hosts of {name}", "Set it once, for their group.", names)
        for host in members[1:]:
            if not (paths.endpoint(host, members[0], site) and paths.endpoint(members[0], host, site)):
                message = f"is shared with {members[0].name}, and users' tools can't connect from each to the other"
                yield Problem(NAME, message, "Put both in one zone.", (host.name,))


def plan(host: Host, site: Site) -> Part | None:
    part, sets = Part(problems=[*_problems(host)]), site.once(_sets, site)
    if host.is_central_manager and sets:
        clauses = map(_may_advertise, sets.values())
        part.fixed = {"LARKPOOL_SHARED_NAMES": f"({' || '.join(clauses)})"}
    elif (members := sets.get(_name(host))) and host.is_access_point:
        _share(part, host, members)
    return part


def _name(host: Host) -> str:
    return (host[NAME] or "").lower()


def _spool(host: Host) -> str:
    return posixpath.normpath(host[SPOOL] or "")


def _sets(site: Site) -> dict[str, list[Host]]:
    sets: dict[str, list[Host]] = {}
    for host in site.access_points:
        if is_name(_name(host)) and is_name(host.name) and is_name(host["pool_name"] or ""):
            sets.setdefault(_name(host), []).append(host)
    return sets


def _schedd_name(host: Host) -> str:
    return f"{_name(host)}@{host['pool_name']}"


def _host_pattern(host: Host) -> str:
    """The names that a host may give itself, and so have in its token: the inventory's, with or without a domain."""
    short, dot, domain = host.name.lower().partition(".")
    return f"{short}([.]{domain.replace('.', '[.]') if dot else '[^@]+'})?"


def _may_advertise(members: list[Host]) -> str:
    """The collector's leave for these hosts to send the shared schedd's ads."""
    identity, schedd = 'TARGET.AuthenticatedIdentity ?: ""', _schedd_name(members[0])
    return (
        f'regexp("^({"|".join(map(_host_pattern, members))})@_submit$", {identity})'
        f" && TARGET.Machine == splitUserName({identity})[0]"
        f' && (TARGET.MyType == "Scheduler" && TARGET.Name == "{schedd}"'
        f' || TARGET.MyType == "Submitter" && TARGET.ScheddName == "{schedd}")'
    )


def _share(part: Part, host: Host, members: list[Host]) -> None:
    part.fixed = {
        "SCHEDD": str(SCHEDD_GUARD),
        "SCHEDD_NAME": _schedd_name(host),
        "SPOOL": _spool(host),
        "JOB_QUEUE_LOG": "$(SPOOL)/job_queue.log",
        "MASTER_HA_LIST": "SCHEDD",
        "HA_SCHEDD_LOCK_URL": "file:$(SPOOL)",
        "HA_SCHEDD_LOCK_HOLD_TIME": host[TIMEOUT],
        "HA_SCHEDD_POLL_PERIOD": max(1, host[TIMEOUT] // 10),
        # Tools find the schedd by its files in the spool. On a standby they prove their user by a file there too.
        "FS_REMOTE_DIR": f"$(SPOOL)/{STATE}/{AUTHENTICATION}",
        "SCHEDD.SEC_DEFAULT_AUTHENTICATION_METHODS": "$(SEC_DEFAULT_AUTHENTICATION_METHODS), FS_REMOTE",
        # Root's tools would call a port of its own, chosen at random.
        "SCHEDD_SUPER_ADDRESS_FILE": "",
        # By their names, preen spares these.
        "LARKPOOL_SCHEDD_STATUS_LOG": f"$(LOG)/{STATUS_FILES['SCHEDD']}",
        "LARKPOOL_GUARD_LOG": "$(LOG)/GuardLog",
    }
    part.append = {"VALID_SPOOL_FILES": ["SCHEDD.lock", STATE], "SEC_CLIENT_AUTHENTICATION_METHODS": ["FS_REMOTE"]}
    part.params = {
        "enabled": True,
        "name": _name(host),
        "schedd_name": _schedd_name(host),
        "spool": _spool(host),
        "host_pattern": _host_pattern(host),
        "peers": [member.name for member in members if member is not host],
    }


def _problems(host: Host) -> Iterator[Problem]:
    if not host.is_access_point:
        return
    if not host[NAME]:
        if host[SPOOL]:
            yield Problem(NAME, f"is required with {SPOOL}", "Give the access points that share the spool one name.")
        return
    if not is_name(host[NAME]):
        yield Problem(NAME, f"{host[NAME]!r:.80} can't name a schedd", "Use letters, digits, dots and hyphens.")
    if not _PATH.fullmatch(_spool(host)):
        message = f"{host[SPOOL]!r:.80} can't be a spool" if host[SPOOL] else f"is required with {NAME}"
        yield Problem(SPOOL, message, "Write the plain, absolute path of a directory below a shared mount.")
    if host[TIMEOUT] not in _TIMEOUTS:
        yield Problem(TIMEOUT, f"is {host[TIMEOUT]}", f"Choose from {_TIMEOUTS[0]} to {_TIMEOUTS[-1]} seconds.")
    if host.is_central_manager or host.is_execute_point:
        message = "is set for a host with another role, whose daemons would use the shared spool too"
        yield Problem(NAME, message, "Use hosts that are only access points.")
    if not host["pool_shared_homes"]:
        message = f"is required with {NAME}, as the host that takes over needs the jobs' owners and files"
        yield Problem("pool_shared_homes", message, "Share accounts and home directories, and set it.")
    if parse_address(host.name) or not is_name(host.name):
        message = f"must be the host's name with {NAME}, for the collector to know its token"
        yield Problem("inventory_hostname", message, "Rename the host, and put its address in ansible_host.")
