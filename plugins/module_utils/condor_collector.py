"""Confirms a host against the live pool: its daemons are in the collector, at the address that it is pinned to."""

from __future__ import annotations

import contextlib
import ipaddress
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Collection
from pathlib import Path
from typing import IO, NamedTuple

from ansible_collections.larkpool.htcondor.plugins.module_utils import sinful
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_files import Knobs, write_file
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_guard import STATUS_FILES, read_line
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_tools import CondorError
from ansible_collections.larkpool.htcondor.plugins.module_utils.extra_collectors import SOCKETS
from ansible_collections.larkpool.htcondor.plugins.module_utils.job_queue_log import fails_over

_PINNED = "NETWORK_INTERFACE"
_AD_TYPES = {"MASTER": "DaemonMaster", "STARTD": "Machine", "SCHEDD": "Scheduler", "NEGOTIATOR": "Negotiator"}
_QUERY_SECONDS = 30
_BACKOFF = 3
# How much longer the other collectors get once one has answered, so that a dead one costs next to nothing.
_GRACE_SECONDS = 1
# A standby must know the host too. But one that has yet to be converged may refuse it, so this wait ends in success.
# It covers three nudges, as the first update after a collector's restart dies with the old session.
_EVERY_COLLECTOR_SECONDS = 15
_HELD_BACK_SECONDS = 15
_LAST_COLLECTOR = Path("/run/larkpool-collector")


class _Ad(NamedTuple):
    kind: str
    address: str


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


def confirm(knobs: Knobs, daemons: Collection[str], fresh: str, timeout: int, nudge: Callable[[], None]) -> list[str]:
    """Waits for ads from ``daemons`` that meet the constraint ``fresh``, in any collector, and returns warnings.

    Daemons advertise every five minutes, so after a collector restarts they are missing until ``nudge`` is called.
    """
    deadline, pause = time.monotonic() + timeout, 0.2
    next_nudge, patience = time.monotonic() + 1.5, 3
    refusals, enough = 0, min(deadline, time.monotonic() + _EVERY_COLLECTOR_SECONDS)
    while True:
        asked, answered = time.monotonic(), False
        shared, held_back = _shared(knobs, daemons), _held_back(knobs, daemons)
        own = [daemon for daemon in _AD_TYPES if daemon in daemons and daemon not in shared]
        sockets = knobs.words(SOCKETS) if "COLLECTOR" in daemons else []
        try:
            answers = _query(knobs, _constraint(knobs, own, shared, fresh))
        except TokenRefusedError:
            refusals += 1
            if refusals > 2:
                raise
        except CondorError as error:
            if time.monotonic() > deadline:
                raise CondorError(f"{error}. This host's own configuration is in place.") from None
        else:
            answered = True
            faults = [_fault(knobs, own, ads) for ads in answers]
            everything = [ad for ads in answers for ad in ads]
            fault = min(faults) or _lacking(knobs, {} if held_back else shared, sockets, everything)
            if not fault and (not any(faults) or time.monotonic() > enough):
                return held_back
            if fault and time.monotonic() > deadline:
                raise CondorError(f"{fault}: see {knobs['LOG']} here, and CollectorLog on the central manager")
            if any(faults) and time.monotonic() > next_nudge:
                nudge()
                next_nudge, patience = time.monotonic() + patience, min(patience * 2, 20)
        # A slow answer means a busy host or collector, which more questions and nudges would only slow further.
        busy = min(_BACKOFF * (time.monotonic() - asked), 10) if answered else 0
        next_nudge += busy
        time.sleep(max(pause, busy))
        pause = min(pause * 1.3, 2)


def is_new_collector(process: str) -> bool:
    """True once for each start of this host's collector, whoever started it."""
    if is_new := read_line(_LAST_COLLECTOR) != process:
        write_file(_LAST_COLLECTOR, process.encode())
    return is_new


def advertised_brokers(knobs: Knobs) -> int:
    """How many brokers the address of this host's master names."""
    answers = _query(knobs, f'MyType == "{_AD_TYPES["MASTER"]}" && Machine == "{knobs["FULL_HOSTNAME"]}"')
    return max((len(sinful.parse(ad.address).ccb) for ads in answers for ad in ads), default=0)


def _shared(knobs: Knobs, daemons: Collection[str]) -> dict[str, str]:
    """The names of the daemons that run on this host or on one that stands in for it."""
    shared = {"NEGOTIATOR": "HAD" in daemons, "SCHEDD": "SCHEDD" in daemons and fails_over(knobs)}
    return {daemon: knobs.get(f"{daemon}_NAME", "") for daemon, is_shared in shared.items() if is_shared}


def _held_back(knobs: Knobs, daemons: Collection[str]) -> list[str]:
    """What a guard has been waiting for. It is for another host to mend, and this one needs no further run."""
    found = []
    for daemon, name in STATUS_FILES.items():
        status = Path(knobs["LOG"], name)
        with contextlib.suppress(FileNotFoundError):
            is_old = daemon in daemons and time.time() - status.lstat().st_mtime > _HELD_BACK_SECONDS
            if is_old and (reason := read_line(status)):
                found.append(f"{daemon} on {knobs['FULL_HOSTNAME']} waits, as {reason}.")
    return found


def _constraint(knobs: Knobs, own: Collection[str], shared: dict[str, str], fresh: str) -> str:
    here = f'Machine == "{knobs["FULL_HOSTNAME"]}"'
    kinds = " || ".join(f'MyType == "{_AD_TYPES[daemon]}"' for daemon in own)
    clauses = [f"{here} && ({kinds}) && {fresh}", f'{here} && MyType == "Collector"']
    for daemon, name in shared.items():
        clauses.append(f'MyType == "{_AD_TYPES[daemon]}" && Name == "{name}" && (!({here}) || {fresh})')
    return " || ".join(clauses)


def _fault(knobs: Knobs, own: Collection[str], ads: list[_Ad]) -> str:
    machine = knobs["FULL_HOSTNAME"]
    expected = pinned_addresses(knobs, "TCP_FORWARDING_HOST" if knobs.get("TCP_FORWARDING_HOST") else _PINNED)
    for daemon in own:
        found = {host for ad in ads if ad.kind == _AD_TYPES[daemon] for host in _hosts(ad.address)}
        if not found:
            return f"the {daemon.lower()} of {machine} is not in the collector"
        if expected and found.isdisjoint(expected):
            advertised = ", ".join(sorted(found))
            return f"the {daemon.lower()} of {machine} advertises {advertised}, not {' or '.join(expected)}"
    return ""


def _lacking(knobs: Knobs, shared: dict[str, str], sockets: list[str], ads: list[_Ad]) -> str:
    for daemon, name in shared.items():
        if not any(ad.kind == _AD_TYPES[daemon] for ad in ads):
            return f"no host runs the {daemon.lower()} {name}"
    running = {sinful.parse(ad.address).sock for ad in ads if ad.kind == "Collector"} if sockets else set()
    missing = [name for name in sockets if name not in running]
    return f"the collector {missing[0]} of {knobs['FULL_HOSTNAME']} doesn't report" if missing else ""


def _hosts(address: str) -> list[str]:
    try:
        parsed = sinful.parse(address)
    except ValueError:
        return [address]
    return [parsed.host, *(host for host, _ in parsed.addrs)]


def _query(knobs: Knobs, constraint: str) -> list[list[_Ad]]:
    """The ads of each collector that answers. They are all asked at once."""
    # With the host's token and nothing else, so that an answer also proves the token.
    by_token = "COLLECTOR" not in knobs.daemons
    environment = {**os.environ, "_CONDOR_SEC_CLIENT_AUTHENTICATION_METHODS": "IDTOKENS" if by_token else "FS,IDTOKENS"}
    query = ["-any", "-constraint", constraint, "-af", "MyType", "MyAddress"]
    with contextlib.ExitStack() as stack:
        tools: dict[subprocess.Popen[bytes], IO[str]] = {}
        for collector in knobs.words("COLLECTOR_HOST"):
            output = stack.enter_context(tempfile.TemporaryFile("w+", errors="replace"))
            command = ["condor_status", "-pool", collector, *query]
            tool = stack.enter_context(subprocess.Popen(command, env=environment, stdout=output, stderr=output))
            stack.callback(tool.kill)
            tools[tool] = output
        deadline = time.monotonic() + _QUERY_SECONDS
        while None in (codes := [tool.poll() for tool in tools]) and time.monotonic() < deadline:
            if 0 in codes:
                deadline = min(deadline, time.monotonic() + _GRACE_SECONDS)
            time.sleep(0.005)
        for file in tools.values():
            file.seek(0)
        texts = [(code, file.read()) for code, file in zip(codes, tools.values())]
    if answers := [text for code, text in texts if code == 0]:
        return [[_Ad(*row) for row in map(str.split, text.splitlines()) if len(row) == 2] for text in answers]
    where, said = f"the collector at {knobs.get('COLLECTOR_HOST')}", " ".join(" ".join(t for _, t in texts).split())
    if by_token and "Failed to authenticate with any method" in said:
        raise TokenRefusedError(f"{where} refuses this host's token ({said[:300]})")
    raise CondorError(f"{where} doesn't answer: is it up, and is its port open?" + (f" ({said[:300]})" if said else ""))
