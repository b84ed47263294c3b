"""The ports that this host has left, and those of other hosts that it can't connect to."""

from __future__ import annotations

import errno
import os
import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils.probes.survey import CONNECT_SECONDS, Survey

KERNEL_RANGE = "net.ipv4.ip_local_port_range"
REFUSED, SILENT, NO_NAME = "refused", "silent", "no name"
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
    """By host, those that fail. Where thousands are silent, the first of them stand for the rest."""
    targets, deadline = survey.questions["targets"], time.monotonic() + survey.timeout
    with ThreadPoolExecutor(_AT_ONCE) as threads:
        faults = threads.map(lambda target: knock(*target) if time.monotonic() < deadline else "", targets.values())
        return {name: fault for name, fault in zip(targets, faults) if fault}
