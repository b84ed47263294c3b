"""The ports that this host has left, and those of other hosts that it can't connect to."""

from __future__ import annotations

import contextlib
import errno
import os
import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from ansible_collections.larkpool.htcondor.plugins.module_utils import sinful
from ansible_collections.larkpool.htcondor.plugins.module_utils.probes.survey import CONNECT_SECONDS, Survey

KERNEL_RANGE = "net.ipv4.ip_local_port_range"
REFUSED, SILENT, NO_NAME, UNTRIED = "refused", "silent", "no name", "untried"
_AT_ONCE = 128
_TIME_WAIT = "06"


def ports(survey: Survey) -> list[dict[str, Any]]:
    """Each range from which HTCondor takes ports."""
    used = set()
    for table in filter(os.path.exists, ("/proc/net/tcp", "/proc/net/tcp6")):
        rows = (line.split() for line in Path(table).read_text().splitlines()[1:])
        used |= {int(row[1].rpartition(":")[2], 16) for row in rows if row[3] != _TIME_WAIT}
    ranges = {KERNEL_RANGE: Path("/proc/sys", *KERNEL_RANGE.split(".")).read_text().split()}
    for way in ("", "IN_", "OUT_"):
        ranges[f"{way}LOWPORT"] = [survey.knobs.get(f"{way}{end}PORT", "") for end in ("LOW", "HIGH")]
    return [
        {"name": name, "low": int(low), "high": int(high), "used": sum(int(low) <= port <= int(high) for port in used)}
        for name, (low, high) in ranges.items()
        if low.isdecimal() and high.isdecimal()
    ]


def knock(address: str, port: int) -> str:
    """Why a connection fails, if it does."""
    try:
        with socket.create_connection((address, port), CONNECT_SECONDS) as connection:
            # With a reset, so that thousands of these hold no ports afterwards.
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    except socket.gaierror:
        return NO_NAME
    except OSError as error:
        return {None: SILENT, errno.ECONNREFUSED: REFUSED}.get(error.errno) or str(error.strerror).lower()
    return ""


def connections(survey: Survey) -> dict[str, str]:
    """By host, those that fail, or for which no time is left. Port 0 stands for the one that the host advertises."""
    targets, deadline = survey.questions["targets"], time.monotonic() + survey.timeout
    advertised = {} if all(port for _, port in targets.values()) else _advertised_ports(survey)

    def fault_of(name: str) -> str:
        address, port = targets[name]
        port = port or advertised.get(name)
        return knock(address, port) if port and time.monotonic() < deadline else UNTRIED

    with ThreadPoolExecutor(_AT_ONCE) as threads:
        return {name: fault for name, fault in zip(targets, threads.map(fault_of, targets)) if fault}


def _advertised_ports(survey: Survey) -> dict[str, int | None]:
    """Each master's, which lies in the same range as those of its other daemons."""
    found = {}
    for line in survey.tool("condor_status", "-master", "-af", "LarkpoolHost", "MyAddress")[1].splitlines():
        name, _, address = line.partition(" ")
        with contextlib.suppress(ValueError):
            found[unquote(name)] = sinful.parse(address).port
    return found
