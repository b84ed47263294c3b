"""That each collector answers, and lists the host."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils.probes.pool import AD_TYPES, TROUBLES
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.doctor.cases import Case
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.doctor.findings import WARNING, Finding
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.wording import listed

_WHY_MISSING = (
    "token.claims",
    "token.files",
    "config.files",
    "resources.files",
    "resources.ports",
    "service.elected",
    "network.address",
)
_FIRST_AD = 30
"""Seconds in which a new daemon may have yet to advertise."""


def check_answers(case: Case, collectors: dict[str, Any]) -> Iterator[Finding]:
    for name, answer in collectors.items():
        if "silent" not in answer or case.is_down(name) or case.ails("service.daemons", "resources.files", on=name):
            continue
        if not (name != case.name and case.ails("collector.answers", on=name) and not case.brief["is_manager"]):
            cause = f"the port of {name} is open, but its collector doesn't answer ({answer['silent']})"
            yield Finding("collector.silent", cause, f"see CollectorLog and SharedPortLog on {name}")


def check_listed(case: Case, settings: dict[str, str], service: Any, collectors: dict[str, Any]) -> Iterator[Finding]:
    if case.is_down() or case.ails(*_WHY_MISSING):
        return
    interval = int(settings["UPDATE_INTERVAL"]) if settings["UPDATE_INTERVAL"].isdecimal() else 300
    alike: dict[tuple[str, bool], list[str]] = {}
    for name, answer in collectors.items():
        if answer.keys() & TROUBLES or (ads := case.ads(name)) is None:
            continue
        running = {daemon: found for daemon in AD_TYPES if (found := service["daemons"].get(daemon))}
        listing = {ad["MyType"] for ad in ads}
        ages = {daemon: found["age"] for daemon, found in running.items() if AD_TYPES[daemon] not in listing}
        # In a large pool, the manager may have had its turn minutes ago.
        lister = case.ward.case(name) if answer.get("joined") else None
        lag = max(case.record["time"] - lister.record["time"], 0) if lister else 0
        missing = [daemon.lower() for daemon, age in ages.items() if age - lag > _FIRST_AD]
        if missing and not case.ails("service.daemons", "resources.files", on=name):
            # The first update after a restart is lost, on a session that the collector no longer knows.
            restarted = _collector_age(case, ads) < min(2 * interval + _FIRST_AD, max(ages.values()))
            alike.setdefault((listed(missing), restarted), []).append(name)
    for (daemons, restarted), names in alike.items():
        cause = f"the collector on {listed(names)} doesn't list its {daemons}"
        if restarted:
            remedy = "wait for the next update, or hasten it with `condor_reconfig` on the host"
            yield Finding("collector.restarted", f"{cause}, as it has just restarted", remedy, WARNING)
        else:
            remedy = "run `condor_reconfig` on the host; if it stays missing, see its logs and the collector's"
            yield Finding("collector.missing", cause, remedy)


def _collector_age(case: Case, ads: list[dict[str, Any]]) -> float:
    """That of the youngest, since an ad may pass through several."""
    starts = [
        ad["MonitorSelfTime"] - ad["MonitorSelfAge"]
        for ad in ads
        if ad["MyType"] == "Collector" and "MonitorSelfAge" in ad
    ]
    return case.record["time"] - max(starts, default=case.record["time"])
