"""HTCondor's unit and daemons, and what waits for them."""

from __future__ import annotations

import contextlib
import os
import re
import time
from pathlib import Path
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_files import CONFIG_DIR, HELD_FILE
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_guard import STATUS_FILES, read_line
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_pending import Pending
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_service import (
    Process,
    Service,
    gate_is_closed,
    processes,
)
from ansible_collections.larkpool.htcondor.plugins.module_utils.probes.survey import Survey

_NAME_LENGTH = 15
_OWN_PROGRAM = ("MASTER", "COLLECTOR", "NEGOTIATOR", "SCHEDD", "STARTD")


def service(survey: Survey) -> dict[str, Any]:
    unit, knobs = Service(), survey.knobs
    pending = Pending.load(unit)
    running = [each for each in processes() if unit.master and unit.master in (each.pid, each.parent)]
    # A second collector or schedd is the same program, with a local name.
    named = {_local_name(each): each for each in running}
    unnamed = [each for each in running if _local_name(each) not in knobs.daemons]
    daemons: dict[str, Any] = {}
    for name in sorted(knobs.daemons, key=lambda name: (name not in _OWN_PROGRAM, name)):
        program = os.path.basename(knobs.get(name, ""))[:_NAME_LENGTH]
        # A guard gives way to the daemon of that name.
        programs = (program, f"condor_{name.lower()}"[:_NAME_LENGTH])
        process = named.get(name) or next((each for each in unnamed if each.name in programs), None)
        if process and process in unnamed:
            unnamed.remove(process)
        # A site's own daemon may be a script that runs anything.
        if process or program.startswith("condor_") or name in STATUS_FILES:
            daemons[name] = process and _describe(process)
    if shared := next((each for each in running if each.name == "condor_shared_p"), None):
        daemons["SHARED_PORT"] = _describe(shared)
    controlled = {name: "HAD" for name in daemons if knobs.get(f"MASTER_{name}_CONTROLLER")}
    locks = {name: knobs.get(f"HA_{name}_LOCK_URL") or knobs.get("HA_LOCK_URL", "") for name in daemons}
    locked = {name: locks[name] for name in map(str.upper, knobs.words("MASTER_HA_LIST")) if name in daemons}
    guards = {name: Path(knobs["LOG"], file) for name, file in STATUS_FILES.items() if name in daemons}
    held = CONFIG_DIR / HELD_FILE
    return {
        "running": unit.running,
        "enabled": unit.enabled,
        "daemons": daemons,
        "elected": {name: f"{how} {knobs.get(f'{name}_NAME', '')}" for name, how in locked.items()} | controlled,
        "restart_for": [
            *pending.knobs,
            *["DAEMON_LIST"] * (held.exists() and "DAEMON_LIST" in held.read_text()),
            *["files that were unreadable"] * pending.unknown,
            *["new binaries"] * unit.binary_replaced(),
            *[f"HTCondor {pending.version}"] * bool(pending.version),
        ],
        "reconfig": pending.reconfig,
        "held_back": {name: why for name, path in guards.items() if (why := read_line(path))},
        "gated": gate_is_closed(),
    }


def _local_name(process: Process) -> str:
    found = re.search(r"\0-local-name\0([^\0]+)", process.command)
    return found[1].upper() if found else ""


def _describe(process: Process) -> dict[str, Any]:
    age = time.clock_gettime(time.CLOCK_BOOTTIME) - int(process.started) / os.sysconf("SC_CLK_TCK")
    found = {"age": age, "open_files": 0, "max_open_files": 0}
    with contextlib.suppress(OSError):  # It has just ended.
        limit = re.search(r"^Max open files +(\d+)", Path(f"/proc/{process.pid}/limits").read_text(), re.M)
        found.update(
            open_files=len(os.listdir(f"/proc/{process.pid}/fd")), max_open_files=int(limit[1]) if limit else 0
        )
    return found
