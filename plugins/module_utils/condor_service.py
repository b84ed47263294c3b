"""HTCondor's systemd unit and its processes: is it up, does it run jobs, and how to stop it without losing one."""

from __future__ import annotations

import os
import re
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_files import (
    CONFIG_DIR,
    GATE_FILE,
    HEADER,
    write_file,
)
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_tools import CondorError

UNIT = "condor.service"

_GATE = CONFIG_DIR / GATE_FILE
_GATE_SECONDS = 900
_GATED = {"startd": ["START"], "schedd": ["START_LOCAL_UNIVERSE", "START_SCHEDULER_UNIVERSE"]}
# A starter, or a program that stands in for one and is given a slot. Cron jobs and benchmarks are children too.
_STARTER = re.compile(r"starter|\0-a\0slot")
_RECONNECTING = ("condor_shadow", "condor_dagman", "condor_scheduni")
_SCHEDD_HELPERS = ("condor_schedd", "condor_history", "condor_gridmana")


class Process(NamedTuple):
    pid: int
    parent: int
    name: str
    started: str

    @property
    def command(self) -> str:
        try:
            return Path(f"/proc/{self.pid}/cmdline").read_bytes().decode(errors="replace")
        except OSError:
            return ""

    @property
    def user(self) -> str:
        try:
            return Path(f"/proc/{self.pid}").owner()
        except (OSError, KeyError):
            return ""


def processes() -> list[Process]:
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{pid}/stat", errors="replace") as file:
                head, _, tail = file.read().rpartition(")")
        except OSError:
            continue
        fields = tail.split()
        if fields and fields[0] != "Z":
            found.append(Process(int(pid), int(fields[1]), head.partition("(")[2], fields[19]))
    return found


def systemctl(*args: str) -> str:
    done = subprocess.run(["systemctl", *args, UNIT], capture_output=True, text=True, check=False)
    if done.returncode:
        raise CondorError(f"systemctl {args[0]} {UNIT} failed: {done.stderr.strip()}")
    return done.stdout


def wait_for(condition: Callable[[], object], seconds: float, pause: float = 0.2) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() >= deadline:
            return False
        time.sleep(pause)
    return True


class Service:
    """Only the unit's own master counts: a CE's or a pilot's daemons are other people's."""

    def __init__(self) -> None:
        self.refresh()

    def refresh(self) -> Service:
        shown = dict(line.split("=", 1) for line in systemctl("show", "-pMainPID,UnitFileState,ActiveState").split())
        self.master = int(shown["MainPID"])
        self.enabled = shown["UnitFileState"] == "enabled"
        self.running = bool(self.master) and shown["ActiveState"] != "deactivating"
        return self

    def daemons(self) -> dict[str, Process]:
        """By the first six letters of the name, as the kernel cuts long ones: startd, schedd, shared, collec."""
        mine = [p for p in processes() if self.master and p.parent == self.master and p.name.startswith("condor_")]
        return {process.name[7:13]: process for process in mine}

    def incarnation(self) -> list[str]:
        """Names the present daemons. None of the names survives a restart."""
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return [f"{boot}/{daemon.pid}/{daemon.started}" for daemon in self.daemons().values()]

    def binary_replaced(self) -> bool:
        try:
            return os.readlink(f"/proc/{self.master}/exe").endswith(" (deleted)")
        except OSError:
            return False

    def jobs(self, *, reconnecting: bool = True) -> int:
        """The jobs that run under this host's daemons. Those on other hosts reconnect to a restarted schedd."""
        daemons = {process.pid: name for name, process in self.daemons().items()}
        count = 0
        for child in processes():
            if daemons.get(child.parent) == "startd":
                count += bool(_STARTER.search(child.command))
            elif daemons.get(child.parent) == "schedd" and child.name.startswith(_RECONNECTING):
                count += reconnecting
            elif daemons.get(child.parent) == "schedd" and not child.name.startswith(_SCHEDD_HELPERS):
                # A local or scheduler universe job. The schedd's cron jobs run as root or condor.
                count += child.name == "condor_starter" or child.user not in ("root", "condor")
        return count

    def start(self) -> None:
        systemctl("start")
        self._await_daemons()

    def stop(self) -> None:
        systemctl("stop")
        _GATE.unlink(missing_ok=True)
        self.refresh()

    def restart(self) -> None:
        _GATE.unlink(missing_ok=True)  # the running daemons have read it, and the next ones must not
        # One job for systemd, so that the daemons come back even if this process is killed.
        systemctl("restart")
        self._await_daemons()

    def reconfig(self) -> None:
        self._await_daemons()
        systemctl("reload")

    def _await_daemons(self) -> None:
        """A master that is still starting has no handler for SIGHUP yet, and would die of it."""
        wait_for(lambda: not self.refresh().running or self.daemons(), 60, 0.1)
        if not self.running:
            raise CondorError(f"{UNIT} stopped by itself: see `journalctl -u condor` and /var/log/condor/MasterLog")

    def quiesce(self, drain: float | None = None) -> int:
        """Returns the jobs that a stop would cost. With 0, none can start either, and the caller must stop or restart.

        Looking for jobs isn't enough, as one may start right after. So an idle host closes a gate and looks again.
        The gate opens by itself in case this process dies. ``drain`` is how long to wait behind it for jobs to end;
        it then stays closed for the next call.
        """
        if drain is None and (jobs := self.jobs()):
            return jobs
        gated = [daemon for daemon in _GATED if daemon in self.daemons()]
        if not gated:
            return 0
        was_closed = gate_is_closed()
        until = int(time.time()) + _GATE_SECONDS
        lines = [f"{knob} = ($({knob})) && time() > {until}\n" for daemon in gated for knob in _GATED[daemon]]
        write_file(_GATE, "".join([HEADER, *lines, f"LARKPOOL_GATE = {until}\n"]).encode())
        self.reconfig()
        # A daemon that never answers takes no jobs either, and may need this very restart.
        wait_for(lambda: all(_has_read_gate(daemon, until) for daemon in gated), 30)
        if drain is not None:
            wait_for(lambda: not self.jobs(reconnecting=False), drain, 1)
            return self.jobs(reconnecting=False)
        if (jobs := self.jobs()) and not was_closed:
            self.open_gate()
        return jobs

    def open_gate(self) -> None:
        _GATE.unlink(missing_ok=True)
        if self.running:
            self.reconfig()


def has_gate() -> bool:
    return _GATE.exists()


def gate_is_closed() -> bool:
    return has_gate() and time.time() < _GATE.stat().st_mtime + _GATE_SECONDS


def _has_read_gate(daemon: str, until: int) -> bool:
    try:
        command = ["condor_config_val", f"-{daemon}", "LARKPOOL_GATE"]
        return str(until) in subprocess.run(command, capture_output=True, text=True, timeout=10, check=False).stdout
    except subprocess.TimeoutExpired:
        return False
