"""Larkpool's daemons: where each keeps its files, and how modules talk to it."""

from __future__ import annotations

import json
import os
import socket
from dataclasses import dataclass
from typing import Any

VERSION = 1
TURNED_OFF = 3
"""A daemon's exit status once it has removed everything for good."""
STATE_DIR = "/var/lib/larkpool"
OPENFLOW_PORT, REPORT_PORT = 6653, 6654


class DaemonError(Exception):
    """A daemon refused a request, or can't do its work."""


class DaemonDownError(DaemonError):
    """No daemon answers."""


@dataclass(frozen=True)
class Daemon:
    name: str
    """That of its subpackage of ``larkpool``."""
    title: str
    role: str
    group: str
    place: str

    @property
    def unit(self) -> str:
        return f"larkpool-{self.name}.service"

    @property
    def unit_file(self) -> str:
        return f"/etc/systemd/system/{self.unit}"

    @property
    def home(self) -> str:
        return f"/opt/{self.place}"

    @property
    def environment(self) -> str:
        return f"{self.home}/current"

    @property
    def run_dir(self) -> str:
        return f"/run/{self.place}"

    @property
    def socket(self) -> str:
        return f"{self.run_dir}/control.sock"

    @property
    def settings_file(self) -> str:
        return f"/etc/larkpool/{self.role.replace('_', '-')}.json"

    @property
    def marker_file(self) -> str:
        """Tells a later run that there is something to remove."""
        return f"/etc/larkpool/features/{self.role}"

    def ask(self, command: str, patience: float = 180, /, **arguments: Any) -> dict[str, Any]:
        """Send one request, a line of JSON, and return the reply."""
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(patience)
            try:
                connection.connect(self.socket)
                connection.sendall(json.dumps({"version": VERSION, "command": command, **arguments}).encode() + b"\n")
                line = connection.makefile("rb").readline()
            except PermissionError as error:
                raise DaemonError(f"only root may talk to the {self.title}: use become (-b)") from error
            except OSError as error:
                cause = f"`systemctl status {self.unit}` has the cause"
                if not os.path.exists(self.unit_file):
                    cause = f"it runs only on hosts of the group {self.group} that have {self.role}_enabled on"
                raise DaemonDownError(
                    f"the {self.title} does not answer ({error.strerror or error}): {cause}"
                ) from error
        if not line:
            raise DaemonDownError(f"the {self.title} stopped before it answered: see `journalctl -u {self.unit}`")
        reply: dict[str, Any] = json.loads(line)
        if "error" in reply:
            raise DaemonError(reply["error"])
        return reply

    def status(self, **survey: bool) -> dict[str, Any] | None:
        try:
            return self.ask("status", **survey)
        except DaemonDownError:
            return None


AGENT = Daemon("agent", "node agent", "job_network", "execute_points", "larkpool")
CONTROLLER = Daemon("controller", "controller", "sdn_controller", "sdn_controllers", "larkpool-controller")
SWITCH = Daemon("switch", "switch keeper", "sdn_switch", "sdn_switches", "larkpool-switch")
TRANSFERS = Daemon("transfers", "transfer watcher", "transfer_server", "transfer_servers", "larkpool-transfers")
DAEMONS = {daemon.name: daemon for daemon in (AGENT, CONTROLLER, SWITCH, TRANSFERS)}
