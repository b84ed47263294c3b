"""Confirms a host against the live pool: its daemons are in the collector, at the address that it is pinned to."""

from __future__ import annotations

import ipaddress
import os
import socket
import subprocess
import time
from collections.abc import Callable, Collection

from ansible_collections.larkpool.htcondor.plugins.module_utils import sinful
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_files import Knobs
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_tools import CondorError

_PINNED = "NETWORK_INTERFACE"
_AD_TYPES = {"MASTER": "DaemonMaster", "STARTD": "Machine", "SCHEDD": "Scheduler", "NEGOTIATOR": "Negotiator"}


class TokenRefusedError(CondorError):
    """The collector is up, and doesn't accept this host's token."""


def pinned_addresses(knobs: Knobs, knob: str = _PINNED) -> list[str]:
    """None if the knob names a host, a device or a pattern."""
    try:
        return [str(ipaddress.ip_address(word)) for word in knobs.words(knob)]
    except ValueError:
        return []


def is_local(address: str) -> bool:
    try:
        with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, socket.SOCK_DGRAM) as probe:
            probe.bind((address, 0))
    except OSError:
        return False
    return True


def confirm(knobs: Knobs, daemons: Collection[str], since: float, timeout: int, nudge: Callable[[], None]) -> None:
    """Waits for ads from ``daemons`` that started at ``since`` or later. ``nudge`` makes them advertise at once.

    Daemons advertise every five minutes, so after the collector restarts they are missing until nudged.
    """
    deadline, pause = time.monotonic() + timeout, 0.2
    next_nudge, patience = time.monotonic() + 1.5, 3
    refusals = 0
    while True:
        try:
            fault = _fault(knobs, daemons, since)
        except TokenRefusedError:
            refusals += 1
            if refusals > 2:
                raise
        except CondorError as error:
            if time.monotonic() > deadline:
                raise CondorError(f"{error}. This host's own configuration is in place.") from None
        else:
            if not fault:
                return
            if time.monotonic() > deadline:
                raise CondorError(f"{fault}: see {knobs['LOG']} here, and CollectorLog on the central manager")
            if time.monotonic() > next_nudge:
                nudge()
                next_nudge, patience = time.monotonic() + patience, min(patience * 2, 20)
        time.sleep(pause)
        pause = min(pause * 1.3, 2)


def _fault(knobs: Knobs, daemons: Collection[str], since: float) -> str:
    machine = knobs["FULL_HOSTNAME"]
    wanted = {kind: daemon.lower() for daemon, kind in _AD_TYPES.items() if daemon in daemons}
    kinds = " || ".join(f'MyType == "{kind}"' for kind in wanted)
    rows = _query(knobs, f'Machine == "{machine}" && ({kinds}) && DaemonStartTime >= {int(since)}')
    expected = pinned_addresses(knobs, "TCP_FORWARDING_HOST" if knobs.get("TCP_FORWARDING_HOST") else _PINNED)
    for kind, daemon in wanted.items():
        found = {host for its, address in rows if its == kind for host in _hosts(address)}
        if not found:
            return f"the {daemon} of {machine} is not in the collector"
        if expected and found.isdisjoint(expected):
            return f"the {daemon} of {machine} advertises {', '.join(sorted(found))}, not {' or '.join(expected)}"
    return ""


def _hosts(address: str) -> list[str]:
    try:
        parsed = sinful.parse(address)
    except ValueError:
        return [address]
    return [parsed.host, *(host for host, _ in parsed.addrs)]


def _query(knobs: Knobs, constraint: str) -> list[list[str]]:
    # With the host's token and nothing else, so that an answer also proves the token.
    by_token = "COLLECTOR" not in knobs.daemons
    environment = {**os.environ, "_CONDOR_SEC_CLIENT_AUTHENTICATION_METHODS": "IDTOKENS" if by_token else "FS"}
    command = ["condor_status", "-any", "-constraint", constraint, "-af", "MyType", "MyAddress"]
    silent = f"the collector at {knobs.get('COLLECTOR_HOST')} doesn't answer: is it up, and is its port open?"
    try:
        done = subprocess.run(command, env=environment, capture_output=True, errors="replace", timeout=30, check=False)
    except subprocess.TimeoutExpired:
        raise CondorError(silent) from None
    said = " ".join(done.stderr.split())[:300]
    if done.returncode and by_token and "Failed to authenticate with any method" in done.stderr:
        raise TokenRefusedError(f"the collector at {knobs.get('COLLECTOR_HOST')} refuses this host's token ({said})")
    if done.returncode:
        raise CondorError(f"{silent} ({said})")
    return [row for row in map(str.split, done.stdout.splitlines()) if len(row) == 2]
