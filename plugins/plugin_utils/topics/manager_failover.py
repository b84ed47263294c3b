"""With several managers that may negotiate, HAD lets one of them, and its accountant is copied to the others."""

from __future__ import annotations

from collections.abc import Iterator

from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_guard import HAD_GUARD, STATUS_FILES
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_versions import channel, parse_version
from ansible_collections.larkpool.htcondor.plugins.module_utils.had_guard import REPLACED_SUFFIX
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.managers import endpoints, negotiators
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.model import CENTRAL_MANAGERS, Host, Part, Problem, Site

FILE = "14-larkpool-manager-failover.conf"
GROUPS = (CENTRAL_MANAGERS,)

# With more, a leader that calls dead peers one by one is late for the living ones.
LIMIT = 5


def check(site: Site) -> Iterator[Problem]:
    names = tuple(manager.name for manager in negotiators(site))
    if site.central_managers and not names:
        everyone = tuple(manager.name for manager in site.central_managers)
        yield Problem(
            "pool_negotiator", "is off on every manager, so no job would start", "Turn it on for one.", everyone
        )
    if len(names) > LIMIT:
        yield Problem("pool_negotiator", f"is on for {len(names)} managers", f"Turn it off for all but {LIMIT}.", names)
    if len(wanted := {*map(_series, site.central_managers)}) > 1:
        message = f"differs between the central managers ({', '.join(sorted(wanted))})"
        remedy = "Finish the upgrade: an older manager may not match newer workers, or read a newer one's accountant."
        yield Problem("pool_version", message, remedy, tuple(m.name for m in site.central_managers), warning=True)


def _series(host: Host) -> str:
    try:
        return channel(parse_version(host["pool_version"]))
    except ValueError:
        return "unset"


def plan(host: Host, site: Site) -> Part | None:
    if len(site.central_managers) < 2:
        return None
    # Whoever has the pool's key could sign for an administrator anyway.
    part = Part(append={"ALLOW_ADMINISTRATOR": ["condor_pool@$(TRUST_DOMAIN)", "condor@password"]})
    members = negotiators(site)
    if host not in members or len(members) < 2:
        return part
    found = {name: str(endpoint) for name, endpoint in endpoints(host, members, site).items()}
    own = {name: str(at) for member in members for name, at in endpoints(member, [member], site).items()}
    part.append |= {
        "DAEMON_LIST": ["HAD", "REPLICATION"],
        "VALID_SPOOL_FILES": ["Version", f"Accountantnew.log{REPLACED_SUFFIX}"],
    }
    part.fixed = {
        "HAD": str(HAD_GUARD),
        "HAD_LIST": [*found.values()],
        "REPLICATION_LIST": "$(HAD_LIST)",
        "HAD_USE_SHARED_PORT": True,
        "HAD_USE_REPLICATION": True,
        "MASTER_NEGOTIATOR_CONTROLLER": "HAD",
        # One name, so that a new negotiator's ads replace those of the dead one.
        "NEGOTIATOR_NAME": f"negotiator@{host['pool_name']}",
        "STATE_FILE": "$(ACCOUNTANT_DATABASE_FILE)",
        # For the guard. By their names, condor_fetchlog serves the first file and preen spares both.
        "ACCOUNTANT_LOG": "$(ACCOUNTANT_DATABASE_FILE)",
        "LARKPOOL_HAD_STATUS_LOG": f"$(LOG)/{STATUS_FILES['HAD']}",
        "LARKPOOL_GUARD_LOG": "$(LOG)/GuardLog",
        "LARKPOOL_HAD_SELF": own.get(host.name, ""),
        "LARKPOOL_HAD_MEMBERS": [*own.values()],
        "LARKPOOL_HAD_PEERS": [at for name, at in found.items() if name != host.name],
    }
    part.knobs = {
        # A standby takes over after two or three rounds of 4 * timeout * managers + 2 seconds. The multiplier gives a
        # busy peer longer to answer, and leaves the rounds short.
        "HAD_CONNECTION_TIMEOUT": 1,
        "HAD_TIMEOUT_MULTIPLIER": 2,
        "REPLICATION_TIMEOUT_MULTIPLIER": 5,
        "REPLICATION_INTERVAL": 30,
        # A negotiator that steps down withdraws the ad, whoever sent it last.
        "NEGOTIATOR_UPDATE_INTERVAL": 20,
    }
    part.params = {"enabled": True, "peers": [member.name for member in members if member is not host]}
    return part
