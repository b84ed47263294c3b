"""The agent's three sockets: one for the shim, one for modules and one for the startd's health check."""

import contextlib
import json
import logging
import os
import pwd
import socket
import struct
import threading
from collections.abc import Callable
from pathlib import Path

from ansible_collections.larkpool.htcondor.plugins.module_utils.agent_client import CONTROL_SOCKET, VERSION
from ansible_collections.larkpool.htcondor.plugins.module_utils.config_syntax import classad_string

from larkpool.agent import health, shim, startd
from larkpool.agent.control import Control
from larkpool.agent.keeper import FAULTS
from larkpool.agent.node import Node
from larkpool.agent.system import NetworkError

log = logging.getLogger(__name__)

_MAX_REQUEST = 65536
_SO_MAX_PACING_RATE = 47
_CLIENT_PATIENCE = 10
Handler = Callable[[socket.socket, int], None]


class Server:
    def __init__(self, node: Node, control: Control) -> None:
        self._node = node
        self._control = control

    def start(self) -> None:
        _listen(shim.SOCKET, self._attach)
        _listen(CONTROL_SOCKET, self._answer)
        _listen(health.SOCKET, self._report, also_for="condor")

    def _attach(self, connection: socket.socket, pid: int) -> None:
        request, descriptors, _, _ = socket.recv_fds(connection, _MAX_REQUEST, 2)
        try:
            with contextlib.ExitStack() as stack:
                sockets = [stack.enter_context(socket.socket(fileno=descriptor)) for descriptor in descriptors]
                if request != shim.REQUEST or not sockets:
                    raise NetworkError(f"the agent expected {shim.REQUEST!r} and a socket, and got {request[:40]!r}")
                job = self._node.identify(pid, startd.peek_claim(sockets[0]))
                # The shadow's connection is the host's, outside the queues, and a job can stream its output down it.
                for shadow in sockets[1:] if job.limit else ():
                    shadow.setsockopt(socket.SOL_SOCKET, _SO_MAX_PACING_RATE, struct.pack("L", job.limit // 8))
            port = self._node.attach(job)
        except FAULTS as error:
            log.error("refused a starter: %s", error)
            connection.sendall(f"refused\0{error}".encode())
            return
        connection.sendall(f"attached\0{port.namespace}\0_CONDOR_NETWORK_INTERFACE={','.join(port.ips)}".encode())
        connection.shutdown(socket.SHUT_WR)
        self._node.wake_keeper()
        log.info("%s of %s has %s (%s), limit %d bit/s", job.slot, job.user, port.name, port.ips[0], job.limit)

    def _answer(self, connection: socket.socket, _pid: int) -> None:
        try:
            request = json.loads(connection.makefile("rb").readline(_MAX_REQUEST))
            if not isinstance(request, dict) or request.pop("version", None) != VERSION:
                raise ValueError(f"this agent speaks version {VERSION}: run the site playbook on this host")
            reply = self._control.handle(**request)
        except (*FAULTS, ValueError, TypeError, RecursionError) as error:
            reply = {"error": str(error)}
        connection.sendall(json.dumps(reply).encode() + b"\n")

    def _report(self, connection: socket.socket, _pid: int) -> None:
        """Send the node's problem whenever it changes, and now and then as a sign of life."""
        node, told = self._node, None
        while True:
            with node.changed:
                node.changed.wait_for(lambda: node.problem != told, health.HEARTBEAT)  # noqa: B023
                problem = node.problem
            connection.sendall(f"{classad_string(problem)}\n".encode())
            told = problem


def _listen(path: str, handler: Handler, also_for: str | None = None) -> None:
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
            if uid == 0 or (also_for and uid == _uid_of(also_for)):
                threading.Thread(target=serve, args=(connection, pid), daemon=True).start()
            else:
                connection.close()

    threading.Thread(target=accept, daemon=True, name="listener").start()


def _uid_of(user: str) -> int | None:
    try:
        return pwd.getpwnam(user).pw_uid
    except KeyError:
        return None
