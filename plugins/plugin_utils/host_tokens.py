"""Which token a host gets. A host tells its own name, and nothing else of its token."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils import idtokens
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_tools import CondorError
from ansible_collections.larkpool.htcondor.plugins.module_utils.quantities import parse_duration
from ansible_collections.larkpool.htcondor.plugins.module_utils.trust import NAME

# An identity is NAME@DOMAIN, and the domain tells its roles. No users' domain can start with an underscore.
EXECUTE, SUBMIT, MIXED, GUEST, FLOCK = "_execute", "_submit", "_mixed", "_guest", "_flock."
GUEST_SUFFIX = ".guest.invalid"
IDENTITY = 'splitUserName(TARGET.AuthenticatedIdentity ?: "")'
"""The two halves of the identity that sent an ad, in the collector's rules."""

_LONGEST = 20 * 365 * 86400


def scope(*daemons: str) -> str:
    return " ".join(["condor:/READ", *(f"condor:/ADVERTISE_{daemon}" for daemon in daemons)])


def parse_lifetime(text: str | None, shortest: int) -> int:
    """Seconds, or 0 for a token that never lapses. ValueError is ``cause: remedy``."""
    if text is None or text.lower() == "never":
        return 0
    remedy = f"write from {shortest // 60}m to {_LONGEST // 86400}d with its unit, as in 90d"
    try:
        seconds = parse_duration(text)
    except ValueError:
        raise ValueError(f"{text!r:.80} is not a length of time: {remedy}") from None
    if not shortest <= seconds <= _LONGEST:
        raise ValueError(f"is out of range: {remedy}")
    return seconds


def namesakes(machine: str, names: Iterable[str]) -> set[str]:
    """Those of ``names`` that may stand for a machine, in lower case: itself, or else its short or long forms."""
    known, short = {name.lower() for name in names}, machine.partition(".")[0]
    return {machine} & known or {name for name in known if short == name or machine == name.partition(".")[0]}


def claims_for(name: str, machine: str, planned: Mapping[str, Any], inventory: Iterable[str]) -> dict[str, str]:
    """For the inventory's host ``name``, which calls itself ``machine``. That may not be another host's name."""
    if not NAME.fullmatch(machine) or machine.startswith("localhost.") or machine.endswith(GUEST_SUFFIX):
        raise CondorError(f"{name} calls itself {machine!r:.80}: give it a host name of its own.")
    rivals = namesakes(machine, inventory)
    if rivals and name.lower() not in rivals:
        raise CondorError(
            f"{name} calls itself {machine}, like the inventory's host {min(rivals)}, so it gets no token:"
            " correct its host name."
        )
    return {"iss": planned["iss"], "scope": planned["scope"], "sub": f"{machine}@{planned['domain']}", "host": name}


def key_file(secret: object) -> bytes:
    """For a secret from Vault. Nothing, if there is none."""
    return idtokens.scramble(str("" if secret is None else secret).strip().encode())
