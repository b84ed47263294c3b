"""What an outsider is given: a guest worker its token and configuration, another pool's access point its token."""

from __future__ import annotations

import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_files import make_directory, write_file
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_tools import CondorError
from ansible_collections.larkpool.htcondor.plugins.module_utils.config_syntax import render
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.addresses import is_name, parse_address
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.host_tokens import FLOCK, GUEST, GUEST_SUFFIX, scope
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.paths import Endpoint
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.places import DEFAULT_PORT

WANT_GUEST = "WantGlidein"

_LABEL = re.compile(r"[a-z0-9]([a-z0-9-]{0,40}[a-z0-9])?")
_WITH_PORT = re.compile(r"(?:\[(.+)\]|([^:]+))(?::([0-9]{1,5}))?")
_START = """\
#!/bin/sh
# Runs a worker in this directory until the token has lapsed and its last job has ended. Arguments go to condor_master.
set -eu
cd "$(dirname "$0")"
PATH=$PATH:/usr/sbin
master=$(command -v condor_master) || { echo "$0: install HTCondor, or put condor_master on PATH" >&2; exit 1; }
mkdir -p log execute passwords.d
chmod 755 . log execute
chmod go-rwx passwords.d tokens.d tokens.d/*
if [ "$(id -u)" = 0 ]; then chown -R root . && chown -R condor log execute; fi
export CONDOR_CONFIG="$PWD/condor_config" _CONDOR_RELEASE_DIR="${master%/*/*}"
export _CONDOR_STARTD_NAME="$(hostname -s)-$$" _CONDOR_MASTER_NAME="$(hostname -s)-$$"
exec "$master" -f "$@"
"""


@dataclass
class Offer:
    name: str
    claims: dict[str, Any]
    token_file: str
    instructions: str
    files: dict[str, str] = field(default_factory=dict)


def parse_manager(text: str) -> str:
    """``host:port``, as HTCondor reads it. ValueError is ``cause: remedy``."""
    match = _WITH_PORT.fullmatch(f"[{text}]" if parse_address(text) else text)
    host, port = (match[1] or match[2], int(match[3] or DEFAULT_PORT)) if match else ("", 0)
    if not (parse_address(host) or is_name(host)) or "%" in host or not 0 < port < 65536:
        raise ValueError("has an entry that is no host: write cm.example.org, 192.0.2.10:9620 or [2001:db8::10]:9620")
    return str(Endpoint(host, port))


def flock_domain(typed: str | None, domains: Sequence[str]) -> str:
    if not domains:
        raise CondorError("This pool takes no flocking jobs: list the other pool in pool_flock_from, and run site.")
    domain = typed.lower() if typed else domains[0] if len(domains) == 1 else ""
    if domain not in domains:
        raise CondorError(f"Say whose access point it is, with pool_invite_from: one of {', '.join(domains)}.")
    return domain


def for_access_point(machine: str, issuer: str, domain: str, lifetime: int, now: int) -> Offer:
    claims = _claims(issuer, f"{machine}@{FLOCK}{domain}", scope("SCHEDD"), lifetime, now)
    return Offer(machine, claims, "token", f"Send {{directory}}/token to the admin of {domain}, for pool_flock_to.")


def for_guest(name: str, issuer: str, managers: Sequence[str], lifetime: int, now: int) -> Offer:
    if not _LABEL.fullmatch(name):
        raise CondorError("pool_invite_name is up to 42 letters, digits and hyphens for a guest.")
    if not lifetime:
        raise CondorError("A guest's token must lapse: set pool_invite_lifetime to a length of time.")
    try:
        collectors = [*map(parse_manager, managers)]
    except ValueError as error:
        raise CondorError(f"pool_invite_managers {error}.") from None
    machine, lapses = name + GUEST_SUFFIX, now + lifetime
    claims = _claims(issuer, f"{machine}@{GUEST}", scope("MASTER", "STARTD"), lifetime, now)
    until = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(lapses))
    instructions = f"Copy {{directory}} to the worker, and run start there. It joins as {machine}, until {until}."
    files = {"condor_config": render(_guest_knobs(machine, collectors, lapses)), "start": _START}
    return Offer(name, claims, "tokens.d/token", instructions, files)


def write(directory: str, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        path = Path(directory, name)
        make_directory(Path(directory), 0o700)
        make_directory(path.parent, 0o700)
        write_file(path, text.encode(), {"start": 0o755, "condor_config": 0o644}.get(name, 0o600))


def _claims(issuer: str, subject: str, rights: str, lifetime: int, now: int) -> dict[str, Any]:
    return {"iss": issuer, "sub": subject, "scope": rights, "iat": now} | ({"exp": now + lifetime} if lifetime else {})


def _guest_knobs(machine: str, collectors: Sequence[str], lapses: int) -> dict[str, Any]:
    local = "condor@$(UID_DOMAIN) root@$(UID_DOMAIN) $(USERNAME)@$(UID_DOMAIN)"
    return {
        "COLLECTOR_HOST": collectors,
        "CCB_ADDRESS": collectors[:2],
        "NETWORK_HOSTNAME": machine,
        # The default is the host's name, and two workers of one invitation need not be neighbours.
        "PRIVATE_NETWORK_NAME": "$(STARTD_NAME).$(FULL_HOSTNAME)",
        "USE_SHARED_PORT": False,
        "WANT_UDP_COMMAND_SOCKET": False,
        "DAEMON_LIST": ["MASTER", "STARTD"],
        "LOCAL_DIR": "$(CONFIG_ROOT)",
        **dict.fromkeys(("LOCK", "RUN", "SPOOL"), "$(LOG)"),
        "LIBEXEC": "$(RELEASE_DIR)/libexec/condor",
        "LOCAL_CONFIG_FILE": "$(LOCAL_DIR)/condor_config.local",
        "REQUIRE_LOCAL_CONFIG_FILE": False,
        **dict.fromkeys(("SEC_TOKEN_DIRECTORY", "SEC_TOKEN_SYSTEM_DIRECTORY"), "$(LOCAL_DIR)/tokens.d"),
        "SEC_PASSWORD_DIRECTORY": "$(LOCAL_DIR)/passwords.d",
        "SEC_DEFAULT_AUTHENTICATION_METHODS": "FS, IDTOKENS",
        **{f"{daemon}.SEC_CLIENT_AUTHENTICATION_METHODS": "IDTOKENS" for daemon in ("MASTER", "STARTD")},
        **{f"SEC_DEFAULT_{feature}": "REQUIRED" for feature in ("AUTHENTICATION", "ENCRYPTION", "INTEGRITY")},
        "SEC_ENABLE_REMOTE_ADMINISTRATION": False,
        "ALLOW_ADMINISTRATOR": local,
        "use feature": "PartitionableSlot",
        "STARTER_ALLOW_RUNAS_OWNER": False,
        "START": f"TARGET.{WANT_GUEST} =?= true && time() < {lapses}",
        "IS_OWNER": False,
        "RUNBENCHMARKS": False,
        "STARTD.DAEMON_SHUTDOWN": f"time() > {lapses} && NumDynamicSlots =?= 0",
        "MASTER.DAEMON_SHUTDOWN": f"time() > {lapses} && STARTD_StartTime =?= 0",
    }
