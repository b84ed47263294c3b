"""The node agent as a systemd service: its files, and bringing the running agent in line with them."""

from __future__ import annotations

import hashlib
import os
import subprocess
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils.agent_client import (
    SETTINGS_FILE,
    TURNED_OFF,
    UNIT,
    AgentDownError,
    AgentError,
    ask,
)

ENVIRONMENT = "/opt/larkpool/current"
UNIT_FILE = f"/etc/systemd/system/{UNIT}"
BANDWIDTH_FILE = "/etc/larkpool/bandwidth.conf"
BANDWIDTH_MACRO = "LARKPOOL_BANDWIDTH"
MARKER_FILE = "/etc/larkpool/features/job_network"
_OVS_UNITS = ("openvswitch-switch.service", "openvswitch.service")
_PATIENCE = 300

UNIT_TEXT = f"""\
# Written by Larkpool.
[Unit]
Description=Larkpool node agent: a network for each HTCondor job
Wants={" ".join(_OVS_UNITS)} network-online.target
After={" ".join(_OVS_UNITS)} network-online.target
Before=condor.service
StartLimitIntervalSec=0

[Service]
ExecStart={ENVIRONMENT}/bin/python -I -m larkpool.agent
SyslogIdentifier=larkpool-agent
Restart=always
RestartSec=0.5
SuccessExitStatus={TURNED_OFF}
RestartPreventExitStatus={TURNED_OFF}
OOMScoreAdjust=-500
# Jobs' namespaces are mounts that the starters must see, so no setting here may give the agent a mount namespace.
NoNewPrivileges=yes

[Install]
WantedBy=multi-user.target
"""


def bandwidth_files(planned: Iterable[str]) -> dict[str, str]:
    """The file for config.d that gives HTCondor the detected rate, if a planned file asks for it."""
    if not (any(f"$({BANDWIDTH_MACRO})" in text for text in planned) and os.path.exists(BANDWIDTH_FILE)):
        return {}
    return {"06-larkpool-bandwidth.conf": Path(BANDWIDTH_FILE).read_text()}


def systemctl(*arguments: str, check: bool = True) -> str:
    done = subprocess.run(["systemctl", *arguments], capture_output=True, text=True)
    if check and done.returncode:
        raise AgentError(f"systemctl {' '.join(arguments)} failed: {done.stderr.strip()}")
    return done.stdout


def idle_units() -> list[str]:
    """Of the agent and OVS, the units that are stopped, or that would not come back after a reboot."""
    shown = systemctl("show", "--property=Id,LoadState,ActiveState,UnitFileState", *_OVS_UNITS, UNIT)
    units = [dict(line.split("=", 1) for line in block.splitlines()) for block in shown.strip().split("\n\n")]
    return [
        unit["Id"]
        for unit in units
        if (unit["Id"] == UNIT and unit["UnitFileState"] != "enabled")
        or (unit["LoadState"] == "loaded" and unit["ActiveState"] != "active")
    ]


def status(**survey: bool) -> dict[str, Any] | None:
    try:
        return ask("status", **survey)
    except AgentDownError:
        return None


def is_current(found: dict[str, Any] | None) -> bool:
    """Whether the agent runs the installed release with the settings on disk, whatever run wrote them."""
    if not found or not os.path.exists(SETTINGS_FILE):
        return False
    settings = hashlib.sha256(Path(SETTINGS_FILE).read_bytes()).hexdigest()
    return (found["settings"], found["source"]) == (settings, os.path.realpath(ENVIRONMENT))


def wait_until_settled() -> dict[str, Any] | None:
    """The status of the agent once it is healthy, or None once it has turned itself off."""
    deadline, cause, since = time.monotonic() + _PATIENCE, "", 0.0
    while (now := time.monotonic()) < deadline:
        found = status()
        if found and is_current(found):
            # A node that is full is busy, not broken.
            if (not found["problem"] or found["full"]) and (found["jobs"] or not found["pending"]):
                return found
            if found["problem"] != cause:
                cause, since = found["problem"], now
            elif cause and not found["passing"] and now - since > 15:
                break
        elif not found:
            state = systemctl("show", "--property=ActiveState,ExecMainStatus", UNIT).split()
            if "ActiveState=inactive" in state:
                return None
            if "ExecMainStatus=1" in state:
                cause = ""
                break
        time.sleep(0.1)
    if not cause:
        tail = ["journalctl", "--unit", UNIT, "--lines", "8", "--output", "cat"]
        cause = subprocess.run(tail, capture_output=True, text=True).stdout.strip()
    raise AgentError(f"the node agent can't give jobs a network: {cause}")
