"""Runs the host's own ``condor_*`` tools, which always match its daemons' version."""

from __future__ import annotations

import json
import re
import subprocess
from typing import Any

Ad = dict[str, Any]

TIMEOUT = 120

_EXPRESSION = re.compile(r"/Expr\((.*)\)/", re.S)
_CAUSES = (
    (
        r"contact (the condor_)?collector|^condor_status .*Failed to connect",
        "the collector does not answer; is the central manager up?",
    ),
    (
        r"Can't (locate|find address)|schedd is not running|^condor_qusers Error: 8\b",
        "the daemon is not running, or not in the collector",
    ),
    (
        r"AUTHENTICATE|[Pp]ermission denied|DENIED|Not an administrator",
        "this user is not authorized; use `become: true`",
    ),
    (r"Failed to connect|Can't connect", "the daemon does not answer"),
)


class CondorError(Exception):
    """A tool failed. The message names the cause."""


def run(*command: str, tolerate: str = "") -> str:
    """A tool's output. It may fail if what it says matches the pattern ``tolerate``, and then gives no output."""
    try:
        done = subprocess.run(
            command, capture_output=True, encoding="utf-8", errors="replace", timeout=TIMEOUT, check=False
        )
    except FileNotFoundError:
        raise CondorError(f"{command[0]} was not found: HTCondor is not installed on this host") from None
    except subprocess.TimeoutExpired:
        raise CondorError(f"{command[0]} gave no answer in {TIMEOUT} s: its daemon is stuck or overloaded") from None
    if not done.returncode:
        return done.stdout
    said = " ".join(f"{done.stderr} {done.stdout}".split())
    if tolerate and re.search(tolerate, said):
        return ""
    cause = next((f": {cause}" for pattern, cause in _CAUSES if re.search(pattern, f"{command[0]} {said}")), "")
    detail = said.partition("Extra Info:")[0].strip()[:500] or f"exit status {done.returncode}"
    raise CondorError(f"{command[0]} failed{cause} ({detail})")


def query(*command: str) -> list[Ad]:
    """The ads that a tool prints as JSON. An attribute that is an expression comes as its text."""
    try:
        ads = json.loads(run(*command).strip() or "[]", strict=False)
    except ValueError as error:
        raise CondorError(f"{command[0]} printed something other than JSON: {error}") from None
    return [{name: _plain(value) for name, value in ad.items()} for ad in ads]


def _plain(value: Any) -> Any:
    match = _EXPRESSION.fullmatch(value) if isinstance(value, str) else None
    return match[1] if match else value


def config_value(name: str, daemon: str | None = None) -> str | None:
    """A knob's value in this host's files, or in one of its running daemons. None if it has no value."""
    value = run("condor_config_val", *([f"-{daemon}"] if daemon else []), name, tolerate="^Not defined").rstrip("\n")
    return None if value in ("", "Not defined") else value


def runs_daemon(name: str) -> bool:
    """Whether this host is set up to run a daemon, such as ``SCHEDD``."""
    return name in re.findall(r"\w+", (config_value("DAEMON_LIST") or "").upper())


def is_standby() -> bool:
    """Whether another host runs the schedd that this one shares."""
    shares = "SCHEDD" in (config_value("MASTER_HA_LIST") or "").upper()
    return shares and config_value("FULL_HOSTNAME", "schedd") != config_value("FULL_HOSTNAME")


def user_records(*options: str) -> list[Ad]:
    """What a schedd holds on each user who has submitted to it."""
    return query("condor_qusers", "-long:json", *options)


def priorities(*options: str) -> list[Ad]:
    """The negotiator's record of each submitter and group. The collector's copy can be a cycle old."""
    text = run("condor_userprio", "-negotiator", "-allusers", "-long", "-modular", *options)
    # This tool has no JSON form, but its values are plain literals, which read the same.
    return [
        {name: _literal(value) for name, value in re.findall(r"^(\w+) = (.*)$", block, re.M)}
        for block in text.split("\n\n")
        if " = " in block
    ]


def _literal(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text
