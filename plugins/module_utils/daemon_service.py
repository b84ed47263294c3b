"""A daemon as a systemd service: its files, and bringing the running daemon in line with them.

A daemon's answer to ``status`` has ``settings`` and ``source`` (what it was started with), ``problem`` (why it can't
work, or nothing), ``passing`` (whether that will go by itself), ``settled``, ``warnings`` and, when asked to survey,
``drift``.
"""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils import certificates
from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import TURNED_OFF, VERSION, Daemon, DaemonError

OVS_UNITS = ("openvswitch-switch.service", "openvswitch.service")
_PATIENCE = 300

Status = dict[str, Any]
Diff = list[dict[str, str]]


def files_of(
    daemon: Daemon,
    settings: Mapping[str, Any],
    needs: Sequence[str] = (),
    unit: str = "",
    service: str = "",
    online: bool = True,
) -> dict[str, str | None]:
    """What every daemon has. ``unit`` and ``service`` are further lines for those sections of its unit.

    It starts once the network is ``online``, unless it is what the network waits for.
    """
    needs = [*needs, "network-online.target"] if online else needs
    text = f"""\
# Written by Larkpool.
[Unit]
Description=Larkpool {daemon.title}
Wants={" ".join(needs)}
After={" ".join(needs)}
StartLimitIntervalSec=0
{unit}
[Service]
ExecStart={daemon.environment}/bin/python -I -m larkpool.{daemon.name}
SyslogIdentifier=larkpool-{daemon.name}
Restart=always
RestartSec=0.5
SuccessExitStatus={TURNED_OFF}
RestartPreventExitStatus={TURNED_OFF}
OOMScoreAdjust=-500
NoNewPrivileges=yes
{service}
[Install]
WantedBy=multi-user.target
"""
    return {daemon.marker_file: "on\n", daemon.settings_file: settings_text(settings), daemon.unit_file: text}


def settings_text(settings: Mapping[str, Any]) -> str:
    return json.dumps({"version": VERSION, **settings}, indent=2) + "\n"


def write(files: Mapping[str, str | None], check_mode: bool) -> Diff:
    """Write the files, or remove those that are None. Returns the differences."""
    differences = []
    for name, wanted in files.items():
        path = Path(name)
        found = path.read_text(errors="replace") if path.exists() else None
        if found == wanted:
            continue
        differences.append({"before_header": name, "after_header": name, "before": found or "", "after": wanted or ""})
        if check_mode:
            continue
        if wanted is None:
            path.unlink()
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{path.name}.new")
        draft.write_text(wanted)
        draft.replace(path)
    return differences


def systemctl(*arguments: str) -> str:
    done = subprocess.run(["systemctl", *arguments], capture_output=True, text=True)
    if done.returncode:
        raise DaemonError(f"systemctl {' '.join(arguments)} failed: {done.stderr.strip()}")
    return done.stdout


def run(
    daemon: Daemon, files_changed: bool, check_mode: bool, needs: Sequence[str] = ()
) -> tuple[list[str], Status | None]:
    """Start, restart or mend the daemon. Returns what had to be done, and its status afterwards."""
    found, idle = daemon.status(), _idle_units(daemon, needs)
    restart = files_changed or not is_current(daemon, found)
    actions = [f"start {unit}" for unit in idle] + [f"restart {daemon.unit}"] * (restart and daemon.unit not in idle)
    if actions and not check_mode:
        systemctl("daemon-reload")
        systemctl("enable", daemon.unit)
        if restart:
            systemctl("restart", daemon.unit)
        if idle:
            systemctl("start", *idle)
    if not actions and (surveyed := daemon.status(survey=True, mend=not check_mode)):
        actions = [f"mend: {fault}" for fault in surveyed["drift"]]
        if surveyed["settled"] and not actions:
            return actions, surveyed
    return actions, found if check_mode else _wait_until_settled(daemon)


def turn_off(daemon: Daemon, check_mode: bool, needs: Sequence[str] = ()) -> tuple[Diff, list[str], Status | None]:
    """Have a daemon take its own work apart. There is a status for as long as it waits to."""
    if not (os.path.exists(daemon.settings_file) and os.path.exists(daemon.unit_file)):
        return [], [], None
    settings = {**json.loads(Path(daemon.settings_file).read_text()), "enabled": False}
    diff = write({daemon.settings_file: settings_text(settings)}, check_mode)
    return (diff, *run(daemon, bool(diff), check_mode, needs))


def remove(daemon: Daemon, check_mode: bool, other_files: Sequence[str] = ()) -> Diff:
    """Stop the daemon and remove its files, but for the marker, which goes when the role has finished."""
    if not check_mode:
        if os.path.exists(daemon.unit_file):
            systemctl("disable", "--now", daemon.unit)
        shutil.rmtree(daemon.run_dir, ignore_errors=True)
        shutil.rmtree(certificates.Identity(daemon.name).directory, ignore_errors=True)
    diff = write(dict.fromkeys((daemon.unit_file, daemon.settings_file, *other_files)), check_mode)
    if diff and not check_mode:
        systemctl("daemon-reload")
    return diff


def _idle_units(daemon: Daemon, needs: Sequence[str]) -> list[str]:
    """The units that are stopped, or that would not come back after a reboot."""
    shown = systemctl("show", "--property=Id,LoadState,ActiveState,UnitFileState", *needs, daemon.unit)
    units = [dict(line.split("=", 1) for line in block.splitlines()) for block in shown.strip().split("\n\n")]
    return [
        unit["Id"]
        for unit in units
        if (unit["Id"] == daemon.unit and unit["UnitFileState"] != "enabled")
        or (unit["LoadState"] == "loaded" and unit["ActiveState"] != "active")
    ]


def is_current(daemon: Daemon, found: Status | None) -> bool:
    """Whether the daemon runs the installed release with the settings on disk, whatever run wrote them."""
    if not found or not os.path.exists(daemon.settings_file):
        return False
    settings = hashlib.sha256(Path(daemon.settings_file).read_bytes()).hexdigest()
    return (found["settings"], found["source"]) == (settings, os.path.realpath(daemon.environment))


def _wait_until_settled(daemon: Daemon) -> Status | None:
    """The status of the daemon once it is healthy, or None once it has turned itself off."""
    deadline, cause, since = time.monotonic() + _PATIENCE, "", 0.0
    while (now := time.monotonic()) < deadline:
        found = daemon.status()
        if found and is_current(daemon, found):
            if found["settled"]:
                return found
            if found["problem"] != cause:
                cause, since = found["problem"], now
            elif cause and not found["passing"] and now - since > 15:
                break
        elif not found:
            state = systemctl("show", "--property=ActiveState,ExecMainStatus", daemon.unit).split()
            if "ActiveState=inactive" in state:
                return None
            if "ExecMainStatus=1" in state:
                cause = ""
                break
        time.sleep(0.1)
    if not cause:
        tail = ["journalctl", "--unit", daemon.unit, "--lines", "8", "--output", "cat"]
        cause = subprocess.run(tail, capture_output=True, text=True).stdout.strip()
    raise DaemonError(f"the {daemon.title} can't do its work: {cause}")
