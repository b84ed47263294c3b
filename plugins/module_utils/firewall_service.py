"""The host firewall's files: its program, and the units that run it at boot and after nftables.service."""

from __future__ import annotations

import inspect
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from ansible_collections.larkpool.htcondor.plugins.module_utils import (
    firewall_host,
    firewall_listeners,
    firewall_openings,
    firewall_rulesets,
    firewall_table,
)
from ansible_collections.larkpool.htcondor.plugins.module_utils.daemon_service import Diff, systemctl, write
from ansible_collections.larkpool.htcondor.plugins.module_utils.firewall_openings import run

UNIT, UNDO_UNIT = "larkpool-firewall.service", "larkpool-firewall-undo"
MARKER = "/etc/larkpool/features/host_firewall"
_HOME = "/usr/local/lib/larkpool-firewall"
_UNIT_FILE = f"/etc/systemd/system/{UNIT}"
_DROP_IN = "/etc/systemd/system/nftables.service.d/larkpool-firewall.conf"
_SOURCES = (firewall_host, firewall_listeners, firewall_openings, firewall_rulesets, firewall_table)
# Ansible's own interpreter may be in a home directory, which nftables.service can't see.
_PROGRAM = f"{shutil.which('python3', path='/usr/bin') or sys.executable} -ISB {_HOME}"
_UNITS = {
    _UNIT_FILE: f"""\
# Written by Larkpool.
[Unit]
Description=Larkpool host firewall
DefaultDependencies=no
Wants=network-pre.target
Before=network-pre.target shutdown.target
After=local-fs.target nftables.service netfilter-persistent.service iptables.service ip6tables.service ufw.service
Conflicts=shutdown.target

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart={_PROGRAM} refresh
ExecReload={_PROGRAM} refresh

[Install]
WantedBy=multi-user.target
""",
    _DROP_IN: f"""\
# Written by Larkpool. This service flushes every table, so the host firewall's rules are put back after it.
[Service]
ExecStartPost=-{_PROGRAM} refresh
ExecReload=-{_PROGRAM} refresh
ExecStopPost=-{_PROGRAM} refresh
""",
}


def _note(text: str) -> Diff:
    return [{"prepared": f"{text}\n"}]


def install(check_mode: bool) -> Diff:
    """Until there are settings, what this installs does nothing."""
    program = {f"{_HOME}/{each.__name__.replace('.', '/')}.py": inspect.getsource(each) for each in _SOURCES}
    program[f"{_HOME}/__main__.py"] = f"from {firewall_host.__name__} import main\n\nmain()\n"
    diff = write({MARKER: "on\n"}, check_mode)
    diff += _note(f"install {_HOME}") if write(program, check_mode) else []
    diff += write(_UNITS, check_mode)
    state = systemctl("show", "--property=ActiveState,UnitFileState,NeedDaemonReload", UNIT).split()
    if set(state) != {"ActiveState=active", "UnitFileState=enabled", "NeedDaemonReload=no"}:
        diff += _note(f"enable and start {UNIT}")
    if diff and not check_mode:
        systemctl("enable", UNIT)
    return diff


def start() -> None:
    systemctl("start", UNIT)


def arm(seconds: int) -> None:
    disarm()
    timer = (f"--on-active={seconds}", "--timer-property=AccuracySec=1s")
    run("systemd-run", "--collect", f"--unit={UNDO_UNIT}", *timer, *_PROGRAM.split(), "undo")


def disarm() -> None:
    run("systemctl", "stop", f"{UNDO_UNIT}.timer", f"{UNDO_UNIT}.service", check=False)


def remove(check_mode: bool) -> Diff:
    diff = _note(f"remove {_HOME}") if Path(_HOME).exists() else []
    if not check_mode and Path(_UNIT_FILE).exists():
        systemctl("disable", "--now", UNIT)
    diff += write(dict.fromkeys(_UNITS), check_mode)
    if diff and not check_mode:
        disarm()
        with suppress(OSError):  # It holds the admin's files too.
            Path(_DROP_IN).parent.rmdir()
        systemctl("daemon-reload")
        shutil.rmtree(_HOME, ignore_errors=True)
    if not check_mode:
        shutil.rmtree(firewall_host.RUN_DIR, ignore_errors=True)
    return diff + write({MARKER: None}, check_mode)
