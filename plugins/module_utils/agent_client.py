"""How modules talk to the node agent, and the files that the two share."""

from __future__ import annotations

import json
import socket
from typing import Any

VERSION = 1
SETTINGS_FILE = "/etc/larkpool/job-network.json"
RUN_DIR = "/run/larkpool"
CONTROL_SOCKET = f"{RUN_DIR}/control.sock"
UNIT = "larkpool-agent.service"
TURNED_OFF = 3
"""The agent's exit status once it has removed everything for good."""


class AgentError(Exception):
    """The agent refused a request."""


class AgentDownError(AgentError):
    """No agent answers."""


def ask(command: str, **arguments: Any) -> dict[str, Any]:
    """Send one request, a line of JSON, and return the reply."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(180)
        try:
            connection.connect(CONTROL_SOCKET)
            connection.sendall(json.dumps({"version": VERSION, "command": command, **arguments}).encode() + b"\n")
            line = connection.makefile("rb").readline()
        except PermissionError as error:
            raise AgentError("only root may talk to the node agent: use become (-b)") from error
        except OSError as error:
            raise AgentDownError(
                f"the node agent does not answer ({error.strerror or error}): either job_network_enabled is off "
                f"for this host, or `systemctl status {UNIT}` has the cause"
            ) from error
    if not line:
        raise AgentDownError(f"the node agent stopped before it answered: see `journalctl -u {UNIT}`")
    reply: dict[str, Any] = json.loads(line)
    if "error" in reply:
        raise AgentError(reply["error"])
    return reply
