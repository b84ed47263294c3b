"""The agent's sockets for the shim and for the startd's health check."""

import contextlib
import logging
import socket
import struct

from ansible_collections.larkpool.htcondor.plugins.module_utils.config_syntax import classad_string

from larkpool.agent import health, shim, startd
from larkpool.agent.keeper import FAULTS
from larkpool.agent.node import Node
from larkpool.agent.surroundings import plain
from larkpool.agent.warden import Warden
from larkpool.shared.service import listen
from larkpool.shared.system import NetworkError

log = logging.getLogger(__name__)

_MAX_REQUEST = 65536
_SO_MAX_PACING_RATE = 47


class Server:
    def __init__(self, node: Node, warden: Warden) -> None:
        self._node, self._warden = node, warden

    def start(self) -> None:
        listen(shim.SOCKET, self._attach)
        listen(health.SOCKET, self._report, also_for="condor")

    def _attach(self, connection: socket.socket, pid: int) -> None:
        request, descriptors, _, _ = socket.recv_fds(connection, _MAX_REQUEST, 2)
        try:
            with contextlib.ExitStack() as stack:
                sockets = [stack.enter_context(socket.socket(fileno=descriptor)) for descriptor in descriptors]
                if request != shim.REQUEST or not sockets:
                    raise NetworkError(f"the agent expected {shim.REQUEST!r} and a socket, and got {request[:40]!r}")
                job = self._node.identify(pid, startd.peek_claim(sockets[0]), bool(self._warden.rulebook.rules))
                job.shadow = next(
                    (plain(each.getpeername()[0]) for each in sockets[1:] if each.family != socket.AF_UNIX), ""
                )
                # The shadow's connection is the host's, outside the queues, and a job can stream its output down it.
                for shadow in sockets[1:] if job.limit else ():
                    shadow.setsockopt(socket.SOL_SOCKET, _SO_MAX_PACING_RATE, struct.pack("L", job.limit // 8))
            port = self._node.attach(job)
            self._warden.admit(port, job)
        except FAULTS as error:
            log.error("refused a starter: %s", error)
            connection.sendall(f"refused\0{error}".encode())
            return
        connection.sendall(f"attached\0{port.namespace}\0_CONDOR_NETWORK_INTERFACE={','.join(port.ips)}".encode())
        connection.shutdown(socket.SHUT_WR)
        self._node.wake_keeper()
        log.info("%s of %s has %s (%s), limit %d bit/s", job.slot, job.user, port.name, port.ips[0], job.limit)

    def _report(self, connection: socket.socket, _pid: int) -> None:
        """Send the node's problem whenever it changes, and now and then as a sign of life."""
        node, told = self._node, None
        while True:
            with node.changed:
                node.changed.wait_for(lambda: node.problem != told, health.HEARTBEAT)  # noqa: B023
                problem = node.problem
            connection.sendall(f"{classad_string(problem)}\n".encode())
            told = problem
