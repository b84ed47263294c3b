"""What every daemon does: start up, and answer modules on a socket that is root's alone."""

import contextlib
import hashlib
import json
import logging
import os
import pwd
import resource
import socket
import struct
import sys
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import VERSION, Daemon, DaemonError

MAX_REQUEST = 1 << 20
_CLIENT_PATIENCE = 10
Handler = Callable[[socket.socket, int], None]
Commands = Mapping[str, Callable[..., Mapping[str, Any]]]


def start(daemon: Daemon) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns the daemon's settings, and the part of its status that says what it was started with."""
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    # A daemon with a dead thread would look healthy. A new one picks its work up.
    threading.excepthook = _crash
    sys.setswitchinterval(0.001)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 16384), most_files))
    Path(daemon.run_dir).mkdir(exist_ok=True)
    text = Path(daemon.settings_file).read_bytes()
    settings = json.loads(text)
    del settings["version"]
    return settings, {"settings": hashlib.sha256(text).hexdigest(), "source": os.path.realpath(sys.prefix)}


def _crash(failure: threading.ExceptHookArgs) -> None:
    logging.critical("a thread failed", exc_info=failure.exc_value)
    os._exit(1)


def store(path: Path, values: Mapping[str, Any], durable: bool = False) -> None:
    """Replace a record in one step. `load` reads it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".new")
    with draft.open("w") as file:
        json.dump({"version": VERSION, **values}, file)
        if durable:
            file.flush()
            os.fsync(file.fileno())
    draft.replace(path)


def load(path: Path) -> dict[str, Any]:
    """Empty if there is no such record."""
    values: dict[str, Any] = json.loads(path.read_text()) if path.exists() else {}
    values.pop("version", None)
    return values


def answer_modules(daemon: Daemon, commands: Commands, faults: tuple[type[Exception], ...] = ()) -> None:
    """Serve `Daemon.ask`, each request in a thread of its own. The text of a fault goes to the module."""
    told: tuple[type[Exception], ...] = (*faults, DaemonError, OSError, ValueError, TypeError, RecursionError)

    def answer(connection: socket.socket, _pid: int) -> None:
        try:
            request = json.loads(connection.makefile("rb").readline(MAX_REQUEST))
            if not isinstance(request, dict) or request.pop("version", None) != VERSION:
                raise ValueError(f"this {daemon.title} speaks version {VERSION}: run the site playbook on this host")
            if (command := request.pop("command", None)) not in commands:
                raise ValueError(f"the {daemon.title} has no command {command!r}")
            reply = commands[command](**request)
        except told as error:
            reply = {"error": str(error)}
        except Exception as error:
            logging.exception("a request failed")
            reply = {"error": f"the {daemon.title} failed with {error!r}: see `journalctl -u {daemon.unit}`"}
        connection.sendall(json.dumps(reply).encode() + b"\n")

    listen(daemon.socket, answer)


def listen(path: str, handler: Handler, also_for: str | None = None) -> None:
    """``handler`` gets each connection of root's, or of the user ``also_for``, and the pid behind it."""
    Path(path).unlink(missing_ok=True)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(path)
    os.chmod(path, 0o666 if also_for else 0o600)
    listener.listen(1024)

    def serve(connection: socket.socket, pid: int) -> None:
        with connection, contextlib.suppress(ConnectionError, TimeoutError):
            connection.settimeout(_CLIENT_PATIENCE)
            handler(connection, pid)

    def accept() -> None:
        while True:
            connection, _ = listener.accept()
            pid, uid, _ = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
            if uid == 0 or (also_for and uid == uid_of(also_for)):
                threading.Thread(target=serve, args=(connection, pid), daemon=True).start()
            else:
                connection.close()

    threading.Thread(target=accept, daemon=True, name="listener").start()


def uid_of(user: str) -> int | None:
    try:
        return pwd.getpwnam(user).pw_uid
    except KeyError:
        return None
