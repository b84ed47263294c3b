"""Child collectors and brokers: their knobs, and the files by which hosts bridge a change in their number.

The plan can't know which hosts have been converged. So a worker moves only to a collector that answers, and a manager
gives one up only when every host has left it.
"""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Collection, Iterable

from ansible_collections.larkpool.htcondor.plugins.module_utils import condor_tools
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_files import Knobs
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_guard import ask, at_once
from ansible_collections.larkpool.htcondor.plugins.module_utils.config_syntax import render

DETOUR_FILE = "97-larkpool-detour.conf"
RETIRED_FILE = "97-larkpool-retired.conf"
CHILD = "collector"
BROKER = "ccb"
SOCKETS = "LARKPOOL_EXTRA_COLLECTORS"
REPORTING = ("MASTER.COLLECTOR_HOST", "STARTD.COLLECTOR_HOST")
"""The knobs that send a worker's daemons to a child."""

_SOCKET = re.compile(r"\?sock=(\w+)")
# In a run over the whole site, managers start their collectors at about the time that workers look for them.
_PATIENCE = 20
_PATIENCE_FOR_MORE = 10


def collector_knobs(socket: str) -> dict[str, object]:
    """Of one extra collector. Every other knob, and so every rule of security, is the main collector's."""
    name = socket.upper()
    knobs: dict[str, object] = {
        name: "$(COLLECTOR)",
        f"{name}_ARGS": f"-sock {socket}",
        f"{name}.COLLECTOR_NAME": socket,
        f"{name}_LOG": f"$(LOG)/{socket.capitalize()}Log",
        f"{name}.COLLECTOR_LOG": f"$({name}_LOG)",
        f"{name}.COLLECTOR_ADDRESS_FILE": f"$(LOG)/.{socket}_address",
        f"{name}.COLLECTOR_SUPER_ADDRESS_FILE": "",
        f"{name}.COLLECTOR_PERSISTENT_AD_LOG": "",
        f"{name}.CONDOR_VIEW_HOST": "",
    }
    if socket.startswith(CHILD):
        knobs[f"{name}.CONDOR_VIEW_HOST"] = "$(LARKPOOL_OWN_COLLECTOR)"
        knobs[f"{name}.CONDOR_VIEW_CLASSAD_TYPES"] = "Machine, Slot, StartD, DaemonMaster"
        knobs[f"{name}.UPDATE_VIEW_COLLECTOR_WITH_TCP"] = True
    return knobs


def still_used(sockets: Iterable[str], reports: Iterable[condor_tools.Ad], hosts: Collection[str]) -> list[str]:
    """Those that a master's ad names, or all of them while one of the pool's ``hosts`` is unaccounted for."""
    reports = list(reports)
    if not hosts or {*hosts} - {ad.get("LarkpoolHost") for ad in reports}:
        return list(sockets)
    named = {socket for ad in reports for socket in _SOCKET.findall(str(ad.get("LarkpoolCollectors")))}
    return [socket for socket in sockets if socket in named]


def retired(before: Knobs, after: Knobs, hosts: Collection[str]) -> list[str]:
    """The collectors that a manager must go on running though the plan has dropped them."""
    dropped = [socket for socket in before.words(SOCKETS) if socket not in after.words(SOCKETS)]
    if not dropped or "COLLECTOR" not in after.daemons:
        return []
    query = ["-pool", before["LARKPOOL_OWN_COLLECTOR"], "-master", "-attributes", "LarkpoolHost,LarkpoolCollectors"]
    try:
        reports = condor_tools.query("condor_status", "-json", *query)
    except condor_tools.CondorError:
        reports = []
    return still_used(dropped, reports, hosts)


def retired_text(sockets: list[str]) -> str:
    knobs = {name: value for socket in sockets for name, value in collector_knobs(socket).items()}
    names = " ".join(sockets)
    return render(knobs | {SOCKETS: f"$({SOCKETS}) {names}", "DAEMON_LIST": f"$(DAEMON_LIST) {names.upper()}"})


def _answers(entry: str) -> bool:
    return ask("condor_status", "-pool", entry, "-collector", "-limit", "1", "-af", "Name", seconds=4) is not None


def absent(in_use: Knobs, after: Knobs, patient: bool, answers: Callable[[str], bool] = _answers) -> set[str]:
    """The collectors that are new to this host and don't answer."""
    knobs = (*REPORTING, "CCB_ADDRESS")
    known = {entry for knob in knobs for entry in in_use.words(knob)}
    missing = {entry for knob in knobs for entry in after.words(knob) if _SOCKET.search(entry)} - known
    deadline = time.monotonic() + _PATIENCE * patient
    while True:
        found = {entry for entry, answered in at_once(answers, missing).items() if answered}
        missing -= found
        if found:
            deadline = min(deadline, time.monotonic() + _PATIENCE_FOR_MORE)
        if not missing or time.monotonic() >= deadline:
            return missing
        time.sleep(1)


def detour_text(after: Knobs, missing: Collection[str]) -> str:
    """A manager's main collector can do the work of any other."""
    return render(
        {
            knob: [_SOCKET.sub("", entry) if entry in missing else entry for entry in after.words(knob)]
            for knob in (*REPORTING, "CCB_ADDRESS")
            if not {*after.words(knob)}.isdisjoint(missing)
        }
    )
