"""Starting and stopping the GridFTP and XRootD servers without costing a transfer."""

from __future__ import annotations

import contextlib
import fcntl
import os
import signal
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from ansible_collections.larkpool.htcondor.plugins.module_utils import transfer_files as files
from ansible_collections.larkpool.htcondor.plugins.module_utils.daemon_service import systemctl
from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import DaemonError
from ansible_collections.larkpool.htcondor.plugins.module_utils.transfer_files import GRIDFTP_UNIT, XROOTD_UNIT

_CGROUPS = ("/sys/fs/cgroup", "/sys/fs/cgroup/systemd")
LOCK = "/run/larkpool-xrootd.lock"
_COVER = "larkpool-withdrawn"
_PATIENCE = 30


def refuse_users_link(export: str) -> None:
    """A user who can replace an export with a link would choose what the servers give out."""
    for path in (Path(export), *Path(export).parents):
        if path.is_symlink() and path.lstat().st_uid:
            raise DaemonError(f"the export {export} leads through {path}, a user's link: export the real directory")


def _processes(unit: str) -> set[int]:
    for root in _CGROUPS:
        with contextlib.suppress(OSError), open(f"{root}/system.slice/{unit}/cgroup.procs") as listing:
            return set(map(int, listing))
    return set()


def gridftp_processes() -> set[int]:
    """The listener and every session, also those of an earlier listener."""
    return _processes(GRIDFTP_UNIT)


def state(unit: str) -> dict[str, str]:
    shown = systemctl("show", "--property=ActiveState,UnitFileState,MainPID,NeedDaemonReload", unit)
    return dict(line.split("=", 1) for line in shown.splitlines())


def gridftp_sessions() -> set[int]:
    return gridftp_processes() - {int(state(GRIDFTP_UNIT)["MainPID"])}


def end_gridftp_sessions() -> None:
    for pid in gridftp_sessions():
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def xrootd_is_busy() -> bool:
    """Whether it has an exported file open. Idle clients connect again by themselves."""
    for pid in _processes(XROOTD_UNIT):
        for link in Path(f"/proc/{pid}/fd").glob("*"):
            with contextlib.suppress(OSError):
                if files.is_within(os.readlink(link), files.XROOTD_ROOT):
                    return True
    return False


def xrootd_mounts() -> dict[str, bool]:
    """The exports of the running XRootD, and whether each is covered."""
    found: dict[str, bool] = {}
    with contextlib.suppress(OSError), open(f"/proc/{state(XROOTD_UNIT)['MainPID']}/mountinfo") as mounts:
        for fields in map(str.split, mounts):
            path = fields[4].removeprefix(files.XROOTD_ROOT)
            # A file system within an export comes after it.
            if path != fields[4] and not any(path != each and files.is_within(path, each) for each in found):
                found[path] = found.get(path, False) or _COVER in fields
    return found


def cover(export: str, covered: bool) -> None:
    """Under an empty file system an export's open files stay open, and no other can be found."""
    command = ["mount", "--types=tmpfs", "--options=ro", _COVER] if covered else ["umount"]
    inside = ["nsenter", "--mount", f"--target={state(XROOTD_UNIT)['MainPID']}"]
    done = subprocess.run([*inside, *command, files.XROOTD_ROOT + export], capture_output=True, text=True)
    if done.returncode:
        raise DaemonError(f"could not change what XRootD serves of {export}: {done.stderr.strip()}")


def xrootd_serves(export: str) -> bool:
    """False once another directory has taken the export's place."""
    try:
        return os.path.samefile(export, f"/proc/{state(XROOTD_UNIT)['MainPID']}/root{files.XROOTD_ROOT}{export}")
    except OSError:
        return False


def running_stamp() -> str:
    """Empty unless XRootD's recorder is alive."""
    try:
        with open(files.XROOTD_RUNNING) as running:
            try:
                fcntl.flock(running, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return running.read()
    except FileNotFoundError:
        pass
    return ""


@contextlib.contextmanager
def xrootd_to_ourselves() -> Iterator[None]:
    """Keeps the watcher from restarting XRootD on files that are half written."""
    with open(os.open(LOCK, os.O_WRONLY | os.O_CREAT, 0o600), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def catch_up_xrootd() -> str:
    """Restart or stop a running XRootD that is out of date and idle. Returns what was done."""
    if not os.path.exists(files.XROOTD_RUNNING):
        return ""
    with xrootd_to_ourselves():
        stamp = Path(files.XROOTD_STAMP)
        wanted = stamp.read_text() if stamp.exists() else None
        if wanted == running_stamp() or xrootd_is_busy() or state(XROOTD_UNIT)["ActiveState"] != "active":
            return ""
        if wanted is None:
            systemctl("stop", XROOTD_UNIT)
            return "stopped it"
        restart(XROOTD_UNIT)
        return "restarted it"


def restart(unit: str, port: int | None = None) -> None:
    """With ``port``, for a server that doesn't tell systemd when it is ready, wait until it listens there."""
    since = f"--since=@{time.time():.6f}"
    with contextlib.suppress(DaemonError):
        systemctl("daemon-reload")
        systemctl("restart", unit)
        deadline = time.monotonic() + _PATIENCE
        while (found := state(unit))["ActiveState"] == "active" and time.monotonic() < deadline:
            if port is None or f"pid={found['MainPID']}," in listeners(port):
                return
            time.sleep(0.05)
    subprocess.run(["journalctl", "--sync"], capture_output=True)
    said = subprocess.run(["journalctl", "--unit", unit, since, "--output=cat"], capture_output=True, errors="replace")
    raise DaemonError(f"{unit} does not start: {said.stdout.strip()[-1500:]}")


def listeners(port: int) -> str:
    return subprocess.run(["ss", "-Hltnp", f"sport = :{port}"], capture_output=True, errors="replace").stdout


def refuse_taken(port: int, unit: str, variable: str) -> None:
    found = listeners(port)
    if found and not any(f"pid={pid}," in found for pid in _processes(unit)):
        raise DaemonError(f"another program listens on port {port}: stop it, or set {variable} ({found.split()[-1]})")
