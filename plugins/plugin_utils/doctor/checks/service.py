"""HTCondor's daemons: that they run, and with what is in the files."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.plugin_utils.doctor.cases import Case
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.doctor.findings import FAULT, RUN_SITE, WARNING, Finding
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.wording import listed

Service = dict[str, Any]
_STARTING = 10
"""Seconds in which a new master may have yet to start a daemon."""


def check_running(case: Case, service: Service) -> Iterator[Finding]:
    if case.ails("config.readable"):
        return
    if not service["running"]:
        remedy = f"`journalctl -u condor` and MasterLog say why; then {RUN_SITE}"
        yield Finding("service.stopped", "condor.service is not running", remedy)
    elif not service["enabled"]:
        yield Finding("service.disabled", "condor.service would not start after a reboot", RUN_SITE, WARNING)


def check_daemons(case: Case, service: Service) -> Iterator[Finding]:
    daemons = service["daemons"]
    excused = {*service["elected"], *service["held_back"]}
    missing = [name for name, daemon in daemons.items() if not daemon and name not in excused]
    # A daemon that can't reach its master at the advertised address gives up.
    if missing and not (case.is_down() or case.ails("network.address")):
        severity = WARNING if (daemons.get("MASTER") or {}).get("age", _STARTING) < _STARTING else FAULT
        remedy = "MasterLog says whether it crashed or was turned off; `condor_on -daemon NAME` starts it"
        yield Finding("service.daemon", f"the master runs no {listed(sorted(missing))}", remedy, severity)


def check_guards(case: Case, service: Service) -> Iterator[Finding]:
    for daemon, reason in service["held_back"].items() if service["running"] else ():
        yield Finding(
            "service.held_back", f"its {daemon} is held back: {reason}", "it starts by itself once that is mended"
        )


def check_elected(case: Case, service: Service) -> Iterator[Finding]:
    """Of the hosts that stand in for each other, one runs the daemon."""
    for daemon, seat in service["elected"].items() if service["running"] else ():
        partners = [case.ward.case(name) for name in case.brief["partners"].get(daemon, ())]
        answers = {each.name: each.seen["service"] for each in partners if each and "service" in each.seen}
        sharing = {name: its for name, its in answers.items() if its["elected"].get(daemon) == seat}
        active = [name for name, its in sharing.items() if its["daemons"][daemon]]
        down = [each.name for each in partners if each and each.name not in answers and each.is_down()]
        if len(active) > 1:
            cause = f"{listed(active)} each run the {daemon.lower()}, of which there must be one"
            yield Finding("service.two_active", cause, "mend the network or the shared spool between them")
        elif partners and not active and len(answers) + len(down) == len(partners):
            if any(case.ails("service.guards", "service.daemons", on=name) for name in sharing):
                continue
            remedy = "a takeover may be under way; if this stays, see MasterLog and HADLog"
            cause = f"no host runs the {daemon.lower()}" + f", unless it is {listed(down)}, out of reach" * bool(down)
            yield Finding("service.none_active", cause, remedy)


def check_pending(case: Case, service: Service) -> Iterator[Finding]:
    if not service["running"]:
        return
    if service["restart_for"]:
        cause = f"a restart is pending for {listed(service['restart_for'], 6)}"
        yield Finding("service.restart", cause, f"{RUN_SITE} when the host is idle, or larkpool.htcondor.roll")
    elif service["reconfig"]:
        yield Finding("service.reconfig", "a run was interrupted before the daemons read their new files", RUN_SITE)
    if service["gated"]:
        remedy = "wait for the roll; if that was killed, the host reopens within 15 minutes"
        yield Finding("service.draining", "it takes no new jobs, as it drains for a restart", remedy, WARNING)
