"""HTCondor's files against the plan."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils.extra_collectors import DETOUR_FILE, RETIRED_FILE
from ansible_collections.larkpool.htcondor.plugins.module_utils.host_address import ADDRESS_FILE
from ansible_collections.larkpool.htcondor.plugins.module_utils.outside_claims import CLOSING_FILES
from ansible_collections.larkpool.htcondor.plugins.module_utils.probes.config import allowance
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.doctor.cases import Case
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.doctor.checks.network import ADDRESS_KNOBS
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.doctor.findings import RUN_SITE, WARNING, Finding
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.wording import listed

_WORKED_OUT_ON_THE_HOST = (ADDRESS_FILE, "06-larkpool-bandwidth.conf", DETOUR_FILE, RETIRED_FILE, *CLOSING_FILES)


def check_readable(case: Case) -> Iterator[Finding]:
    if error := case.record.get("errors", {}).get("settings"):
        yield Finding("config.unreadable", error, "correct or remove that file, as no daemon or tool starts until then")
    elif case.seen.get("settings", True) is None or case.seen.get("files") == {}:
        yield Finding("config.absent", "Larkpool has not set up HTCondor here", RUN_SITE)


def check_files(case: Case, files: dict[str, str]) -> Iterator[Finding]:
    planned = case.brief["files"]
    names = sorted({*planned, *files}.difference(_WORKED_OUT_ON_THE_HOST))
    how = {name: "missing" if name not in files else "changed" if name in planned else "left over" for name in names}
    differing = [f"{name} ({how[name]})" for name in names if planned.get(name) != files.get(name)]
    if differing and not case.ails("config.readable"):
        cause = f"its files are not the planned ones: {listed(differing)}. Someone edited them, or the inventory"
        yield Finding("config.differs", cause, f"see the difference with --check --diff, and {RUN_SITE}")
    elif DETOUR_FILE in files:
        cause = "it reports to a main collector, as its child collector was not up when it converged"
        yield Finding("config.detour", cause, f"{RUN_SITE} on the managers, and then on this host", WARNING)


def check_overrides(case: Case, rivals: list[dict[str, Any]]) -> Iterator[Finding]:
    by_file: dict[str, list[dict[str, Any]]] = {}
    for rival in overrides(case, rivals):
        by_file.setdefault(rival["file"], []).append(rival)
    for file, its in by_file.items():
        knobs = [rival["knob"] for rival in its]
        if all(knob.rpartition(".")[2] in ADDRESS_KNOBS for knob in knobs) and case.ails("network.address"):
            continue
        named = [f"{allowance(knob)} (with {knob})" if _denies(case, knob) else knob for knob in knobs]
        cause = f"{file} overrides the planned {listed(named, 6)}"
        if its[0]["deliberate"]:
            yield Finding("config.on_call", cause, "when it has served, condor_config state=absent removes it", WARNING)
        else:
            remedy = "take that out of the file, or move it to pool_config, and then reconfigure or restart HTCondor"
            yield Finding("config.overridden", cause, remedy)


def overrides(case: Case, rivals: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """The settings of others that replace a planned value with another, or drop what Larkpool adds to one."""
    planned = case.brief["knobs"]
    for rival in rivals:
        ours = planned.get(rival["knob"]) or planned.get(rival["knob"].rpartition(".")[2], {})
        # A setting for one daemon wins wherever it stands.
        wins = rival["last"] or rival["knob"] not in planned
        name = rival["file"].rpartition("/")[2]
        after = {step for step in ("set", "extended") if step in ours and (wins or name > ours[step])}
        replaces = "set" in after and rival["value"] != ours["value"]
        if replaces or ("extended" in after and rival["written"]) or _denies(case, rival["knob"]):
            yield rival


def _denies(case: Case, knob: str) -> bool:
    planned = case.brief["knobs"]
    return allowance(knob) in planned and planned.keys().isdisjoint((knob, knob.rpartition(".")[2]))
