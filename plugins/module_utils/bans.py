"""Bans on an access point: one file for each user, with a submit requirement that refuses their jobs.

HTCondor's own `condor_qusers -disable` is not used. In 23.9 it cannot ban a user who has never submitted, and each
try by a disabled user makes the next submission fail, whoever makes it.
"""

from __future__ import annotations

import hashlib
import json
import time
from collections.abc import Sequence
from pathlib import Path

from ansible_collections.larkpool.htcondor.plugins.module_utils import condor_tools
from ansible_collections.larkpool.htcondor.plugins.module_utils.config_syntax import classad_string, literal, render

CONFIG_DIR = Path("/etc/condor/config.d")
_HEADING = "# Written by the module condor_user: "


def path(user: str) -> Path:
    return CONFIG_DIR / f"zz-ban-{_name(user)}.conf"


def _name(user: str) -> str:
    return hashlib.sha256(user.encode()).hexdigest()[:16]


def read() -> dict[str, str]:
    """The reason for each banned user."""
    headings = (file.read_text().partition("\n")[0] for file in sorted(CONFIG_DIR.glob("zz-ban-*.conf")))
    return dict(json.loads(heading.removeprefix(_HEADING)) for heading in headings if heading.startswith(_HEADING))


def owned_by(user: str) -> str:
    """A constraint for the jobs, or the record, of an identity."""
    name, _, domain = user.partition("@")
    return f"splitUserName(User)[0] =?= {classad_string(name)} && splitUserName(User)[1] == {classad_string(domain)}"


def file_text(user: str, reason: str, factories: Sequence[str]) -> str:
    """``factories`` are clusters that the schedd has accepted and is still making jobs for."""
    name = f"Ban{_name(user)}"
    knobs = {
        f"SUBMIT_REQUIREMENT_{name}": f"({owned_by(user)}) =!= true || member(ClusterId, {{{', '.join(factories)}}})",
        f"SUBMIT_REQUIREMENT_{name}_REASON": literal(classad_string(_message(user, reason))),
        "SUBMIT_REQUIREMENT_NAMES": f"$(SUBMIT_REQUIREMENT_NAMES) {name}",
    }
    return f"{_HEADING}{json.dumps([user, reason])}\n{render(knobs)}"


def _message(user: str, reason: str) -> str:
    return f"{user} is banned from submitting ({reason})"


def schedd_agrees(user: str, reason: str) -> bool:
    """Whether the running schedd bans the user for this reason or, for an empty one, does not ban them."""
    live = condor_tools.config_value(f"SUBMIT_REQUIREMENT_Ban{_name(user)}_REASON", "schedd")
    return live == (classad_string(_message(user, reason)) if reason else None)


def reconfigure(user: str, reason: str) -> None:
    condor_tools.run("condor_reconfig", "-daemon", "schedd")
    deadline = time.monotonic() + condor_tools.TIMEOUT
    while not schedd_agrees(user, reason):
        if time.monotonic() > deadline:
            raise condor_tools.CondorError(f"the schedd has not taken the change to {path(user)}; see its log")
        time.sleep(0.2)
