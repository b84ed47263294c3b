"""Larkpool's own daemons, and the units that they need."""

from __future__ import annotations

import json
import os
import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils import daemon_service
from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import DAEMONS, Daemon, DaemonError
from ansible_collections.larkpool.htcondor.plugins.module_utils.probes.survey import Survey, digest

SETTLING_SECONDS = 1


def fingerprints(settings: dict[str, Any]) -> dict[str, str]:
    """A digest of each setting, and of each of the agent's layout."""
    flat = {**settings, **settings.get("layout", {})}
    return {name: digest(value) for name, value in flat.items() if name != "layout"}


def installed(survey: Survey) -> list[str]:
    return [name for name, daemon in DAEMONS.items() if os.path.exists(daemon.marker_file)]


def units(survey: Survey) -> dict[str, dict[str, str]]:
    asked = survey.questions["units"]
    shown = daemon_service.systemctl("show", "--property=LoadState,ActiveState,UnitFileState", *asked)
    return dict(zip(asked, (dict(re.findall(r"(\w+)=(.*)", block)) for block in shown.split("\n\n"))))


def daemons(survey: Survey) -> dict[str, Any]:
    asked = survey.questions["daemons"]
    with ThreadPoolExecutor() as threads:
        return dict(zip(asked, threads.map(lambda name: _status(DAEMONS[name], survey.timeout), asked)))


def _status(daemon: Daemon, timeout: int) -> dict[str, Any]:
    try:
        status = daemon.ask("status", timeout, survey=True, mend=False)
        if status["drift"] or not status["settled"]:
            # A job that starts or ends leaves things out of step for a moment.
            time.sleep(SETTLING_SECONDS)
            first, status = status["drift"], daemon.ask("status", timeout, survey=True, mend=False)
            status["drift"] = [fault for fault in status["drift"] if fault in first]
    except DaemonError as error:
        return {"error": str(error)}
    path = Path(daemon.settings_file)
    return {
        **{name: status.get(name) for name in ("problem", "passing", "settled", "pending", "warnings", "drift")},
        "current": daemon_service.is_current(daemon, status),
        "settings": fingerprints(json.loads(path.read_bytes())) if path.exists() else {},
    }
