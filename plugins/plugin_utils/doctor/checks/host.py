"""Whether the host could be examined at all."""

from __future__ import annotations

from collections.abc import Iterator

from ansible_collections.larkpool.htcondor.plugins.plugin_utils.doctor.cases import Case
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.doctor.findings import Finding


def check_reached(case: Case) -> Iterator[Finding]:
    if "failure" in case.record:
        remedy = "see that it is up, and that `ansible HOST -b -m ping` works"
        yield Finding("host.unreachable", f"it can't be examined: {case.record['failure']}", remedy)


def check_probes(case: Case) -> Iterator[Finding]:
    for probe, error in case.record.get("errors", {}).items():
        if probe != "settings" and not (probe == "queues" and case.ails("daemons.units", "daemons.health")):
            remedy = "see whether the host is overloaded or a file system hangs, or raise the timeout"
            yield Finding("host.probe", f"doctor can't look at its {probe}: {error}", remedy)
