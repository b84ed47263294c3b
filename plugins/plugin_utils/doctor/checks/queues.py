"""Queues that the kernel doesn't have as Open vSwitch records them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils.rates import to_mbit
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.doctor.cases import Case
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.doctor.findings import RUN_SITE, Finding

# Any change to its database has it write every queue again.
_REMEDY = (
    "find who runs `tc` there; `ovs-vsctl set Open_vSwitch . external_ids:rewritten=$(date +%s)` puts rates back,"
    f" and for a missing queue {RUN_SITE}"
)


def check_kernel(case: Case, queues: list[dict[str, Any]]) -> Iterator[Finding]:
    by_device: dict[str, list[dict[str, Any]]] = {}
    for queue in () if case.ails("daemons.units", "daemons.health") else queues:
        by_device.setdefault(queue["device"], []).append(queue)
    for device, (first, *others) in by_device.items():
        found = _rates(first["kernel"]) if first["kernel"] else "is missing"
        cause = (
            f"queue {first['queue']} on {device} {_rates(first['recorded'])} in Open vSwitch, and {found} in the kernel"
        )
        yield Finding("queues.differ", cause + f"; {len(others)} more differ" * bool(others), _REMEDY)


def _rates(rates: list[int]) -> str:
    return f"has {to_mbit(rates[0]):g} to {to_mbit(rates[1]):g} Mbit/s"
