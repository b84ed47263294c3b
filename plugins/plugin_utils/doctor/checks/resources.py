"""Ports and file descriptors that run out."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils.probes.sockets import KERNEL_RANGE
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.doctor.cases import Case
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.doctor.findings import FAULT, WARNING, Finding

_LAST_PORTS = 2
"""A job's start takes more than these."""
_NEARLY = 0.9
_USABLE = 0.8
"""A daemon refuses new connections at this share of its limit."""


def check_ports(case: Case, ports: list[dict[str, Any]]) -> Iterator[Finding]:
    widen = {KERNEL_RANGE: f"the sysctl {KERNEL_RANGE}", "IN_LOWPORT": "pool_port_range"}
    for each in ports:
        size = each["high"] - each["low"] + 1
        spent = size - each["used"] <= _LAST_PORTS and each["used"] > size / 2
        if spent or each["used"] >= _NEARLY * size:
            cause = f"the ports {each['low']}-{each['high']} are {'used up' if spent else 'nearly used up'}"
            remedy = (
                f"see who holds them with `ss -tanp`; run fewer jobs, or widen {widen.get(each['name'], each['name'])}"
            )
            yield Finding("resources.ports", cause, remedy, FAULT if spent else WARNING)


def check_files(case: Case, service: dict[str, Any]) -> Iterator[Finding]:
    for name, daemon in service["daemons"].items():
        usable = _USABLE * daemon["max_open_files"] if daemon else 0
        if usable and daemon["open_files"] >= _NEARLY * usable:
            spent = daemon["open_files"] >= usable
            cause = (
                f"its {name.lower()} {'has' if spent else 'has nearly'} reached {_USABLE:.0%} of its"
                f" {daemon['max_open_files']:,} file descriptors, at which it refuses connections"
            )
            remedy = f"raise {name}_MAX_FILE_DESCRIPTORS in pool_config, which takes a restart"
            yield Finding("resources.files", cause, remedy, FAULT if spent else WARNING)
