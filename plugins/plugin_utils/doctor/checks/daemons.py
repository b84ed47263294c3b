"""Larkpool's own daemons: the node agent, the controller, the switch keeper and the transfer watcher."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils.daemon_service import OVS_UNITS
from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import CONTROLLER, DAEMONS, REPORT_PORT
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.doctor.cases import Case
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.doctor.findings import FAULT, RUN_SITE, WARNING, Finding
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.wording import listed

_NO_CONTROLLER, _NO_PEER, _NO_SWITCH = "no controller is in reach", "does not answer", "is not being programmed"


def check_units(case: Case, units: dict[str, dict[str, str]]) -> Iterator[Finding]:
    titles = {daemon.unit: f"the {daemon.title} ({daemon.unit})" for daemon in DAEMONS.values()}
    for unit, state in units.items():
        title = titles.get(unit, unit)
        if state["LoadState"] == "not-found":
            # Open vSwitch's unit has another name on each distribution.
            if unit not in OVS_UNITS:
                yield Finding("daemons.stopped", f"{title} is not installed", RUN_SITE)
        elif state["ActiveState"] != "active":
            yield Finding(
                "daemons.stopped", f"{title} is not running", f"`journalctl -u {unit}` says why; then {RUN_SITE}"
            )
        elif unit not in OVS_UNITS and state["UnitFileState"] != "enabled":
            yield Finding("daemons.disabled", f"{title} would not start after a reboot", RUN_SITE, WARNING)


def check_health(case: Case, daemons: dict[str, Any]) -> Iterator[Finding]:
    for name, status in () if case.ails("daemons.units") else daemons.items():
        title, journal = f"the {DAEMONS[name].title}", f"see `journalctl -u {DAEMONS[name].unit}`"
        if "error" in status:
            yield Finding("daemons.silent", status["error"], f"{journal}, and restart it, which costs no job")
        elif status["problem"]:
            severity = WARNING if status["settled"] or status["passing"] else FAULT
            yield Finding("daemons.problem", f"{title} says: {status['problem']}", journal, severity)
        elif status["drift"]:
            cause = f"{title} finds the network changed: {listed(status['drift'])}"
            yield Finding("daemons.drift", cause, f"{RUN_SITE}, which has it mend that at once")


def check_settings(case: Case, daemons: dict[str, Any]) -> Iterator[Finding]:
    for name, status in daemons.items():
        if "error" in status:
            continue
        title = f"the {DAEMONS[name].title}"
        if differing := [
            key for key, value in case.brief["settings"][name].items() if status["settings"].get(key) != value
        ]:
            yield Finding(
                "daemons.differs", f"{title}'s settings differ from the plan in {listed(differing)}", RUN_SITE
            )
        elif not status["current"]:
            yield Finding("daemons.differs", f"{title} runs older settings or code than are installed", RUN_SITE)
        elif status["pending"]:
            yield Finding(
                "daemons.pending",
                f"{title} has a change that waits for the jobs to end",
                "wait, or drain the host",
                WARNING,
            )


def check_warnings(case: Case, daemons: dict[str, Any]) -> Iterator[Finding]:
    def is_dead(host: str) -> bool:
        return case.ails("host.reached", "daemons.units", "daemons.health", on=host)

    controllers, switches = case.brief["controllers"], case.brief["switches"]
    for name, status in daemons.items():
        journal = f"see `journalctl -u {DAEMONS[name].unit}`"
        for warning in status.get("warnings", ()):
            if warning.startswith(_NO_CONTROLLER):
                if not (all(map(is_dead, controllers)) or case.ails("certificates.dates")):
                    remedy = f"see that the controller runs, and that its TCP port {REPORT_PORT} is open"
                    yield Finding("daemons.no_controller", warning, remedy)
            elif name == CONTROLLER.name and (_NO_PEER in warning or _NO_SWITCH in warning):
                if not any(is_dead(host) for host in (*controllers, *switches) if host in warning.split()[:3]):
                    yield Finding("daemons.cut_off", warning, f"mend the network between them, and {journal}")
            else:
                yield Finding("daemons.warning", f"the {DAEMONS[name].title} warns: {warning}", journal, WARNING)


def check_left_over(case: Case, installed: list[str]) -> Iterator[Finding]:
    for name in sorted({*installed} - {*case.brief["questions"]["daemons"]}):
        cause = f"the {DAEMONS[name].title} is installed, and not planned"
        yield Finding("daemons.left_over", cause, f"{RUN_SITE}, which removes it once no job needs it", WARNING)
