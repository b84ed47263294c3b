"""Larkpool's queues as Open vSwitch records them, and as the kernel has them."""

from __future__ import annotations

import contextlib
import os
import re
import time
from collections.abc import Iterator
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils import ovsdb
from ansible_collections.larkpool.htcondor.plugins.module_utils.ovsdb import OWNER, from_map, from_set
from ansible_collections.larkpool.htcondor.plugins.module_utils.probes.daemons import SETTLING_SECONDS
from ansible_collections.larkpool.htcondor.plugins.module_utils.probes.survey import Survey

_COLUMNS = {
    "Port": ["name", "qos"],
    "QoS": ["_uuid", "type", "other_config", "queues", "external_ids"],
    "Queue": ["_uuid", "other_config"],
}
_CLASS = re.compile(r"^class htb 1:(\w+) .*?rate (\d+)([KMGT]?)bit .*?ceil (\d+)([KMGT]?)bit", re.M)
_UNITS = {"": 1, "K": 10**3, "M": 10**6, "G": 10**9, "T": 10**12}
# tc cuts a rate to four digits, and Open vSwitch guarantees a frame a second at least.
_ROUNDING, _FRAME_BITS = 0.002, 80_000


def classes(listing: str) -> dict[int, list[int]]:
    """From ``tc class show``: by queue, its guarantee and its cap in bit/s."""
    return {
        int(minor, 16) - 1: [int(least) * _UNITS[least_unit], int(most) * _UNITS[most_unit]]
        for minor, least, least_unit, most, most_unit in _CLASS.findall(listing)
    }


def agree(recorded: list[int], kernel: list[int] | None) -> bool:
    if not kernel:
        return False
    (least, most), (its_least, its_most) = recorded, kernel
    return (abs(its_most - most) <= most * _ROUNDING + 8 or most <= its_most <= _FRAME_BITS) and (
        abs(its_least - least) <= least * _ROUNDING + 8 or least <= its_least <= _FRAME_BITS
    )


def queues(survey: Survey) -> list[dict[str, Any]]:
    """Only those that differ, and stay so for a moment."""
    if not os.path.exists(ovsdb.SOCKET) or not (first := list(_differing(survey))):
        return []
    time.sleep(SETTLING_SECONDS)
    return [queue for queue in _differing(survey) if queue in first]


def _differing(survey: Survey) -> Iterator[dict[str, Any]]:
    with contextlib.closing(ovsdb.Ovsdb(timeout=survey.timeout)) as database:
        ports, *others = (each["rows"] for each in database.transact(*map(ovsdb.select, _COLUMNS, _COLUMNS.values())))
    rows = {row["_uuid"][1]: row for table in others for row in table}
    for port in ports:
        for qos in (rows[reference[1]] for reference in from_set(port["qos"])):
            if qos["type"] != "linux-htb" or OWNER not in from_map(qos["external_ids"]):
                continue
            kernel = classes(survey.tool("tc", "class", "show", "dev", port["name"])[1])
            total = int(from_map(qos["other_config"])["max-rate"])
            for number, reference in from_map(qos["queues"]).items():
                config = from_map(rows[reference[1]]["other_config"])
                most = min(int(config.get("max-rate", total)), total)
                recorded = [min(int(config.get("min-rate", 0)), most), most]
                if not agree(recorded, kernel.get(number)):
                    yield {"device": port["name"], "queue": number, "recorded": recorded, "kernel": kernel.get(number)}
