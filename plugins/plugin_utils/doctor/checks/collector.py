"""That each collector answers, and lists the host."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils.probes.pool import AD_TYPES
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.doctor.cases import Case
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.doctor.findings import WARNING, Finding
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.wording import listed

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
    if case.is_down() or case.ails("token.claims", "token.files", "config.files", "resources.files", "resources.ports"):
        return
    interval = int(settings["UPDATE_INTERVAL"]) if settings["UPDATE_INTERVAL"].isdecimal() else 300
    for name, answer in collectors.items():
        if answer.keys() & {"closed", "silent", "refused", "denied"}:
            continue
        ages = {
            daemon.lower(): running["age"]
            for daemon, kind in AD_TYPES.items()
            if (running := service["daemons"].get(daemon)) and all(ad["MyType"] != kind for ad in answer["ads"])
        }
        if not (missing := [daemon for daemon, age in ages.items() if age > _FIRST_AD]):
            continue
        cause = f"the collector on {name} doesn't list its {listed(missing)}"
        if _collector_age(case, answer["ads"]) < min(interval + _FIRST_AD, *ages.values()) - _FIRST_AD:
            remedy = "wait for the next update, or hasten it with `condor_reconfig` on the host"
            yield Finding("collector.restarted", f"{cause}, as it has just restarted", remedy, WARNING)
        elif not case.ails("config.overrides", "service.daemons", on=name):
            remedy = f"run `condor_reconfig` on the host; if it stays missing, see its logs and CollectorLog on {name}"
            yield Finding("collector.missing", cause, remedy)


def _collector_age(case: Case, ads: list[dict[str, Any]]) -> float:
    """That of the youngest, since an ad may pass through several."""
    starts = [
        ad["MonitorSelfTime"] - ad["MonitorSelfAge"]
        for ad in ads
        if ad["MyType"] == "Collector" and "MonitorSelfAge" in ad
    ]
    return case.record["time"] - max(starts, default=case.record["time"])
