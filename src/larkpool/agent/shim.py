#!/opt/larkpool/current/bin/python -IS
"""Stands in for condor_starter: gets a namespace from the agent, enters it and becomes the real starter.

Every job waits for this, so it imports only the interpreter's C modules.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import posix
import sys
import time

SOCKET = "/run/larkpool/shim.sock"
REQUEST = b"attach 1"
_STARTER = "/usr/sbin/condor_starter"
_CLONE_NEWNET = 0x40000000
# Long enough for the agent to be restarted or upgraded.
_PATIENCE = 30
# Longer than a live agent takes to refuse.
_STUCK = 100


def _ask(*sockets: int) -> list[bytes]:
    """The reply's fields. ``sockets`` lead to the startd, which has sent the slot's ad, and to the shadow."""
    rights = [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, b"".join(n.to_bytes(4, sys.byteorder) for n in sockets))]
    deadline = time.monotonic() + _PATIENCE
    while time.monotonic() < deadline:
        connection = _socket.socket(_socket.AF_UNIX)
        try:
            connection.setsockopt(_socket.SOL_SOCKET, _socket.SO_RCVTIMEO, _STUCK.to_bytes(8, sys.byteorder) + bytes(8))
            connection.connect(SOCKET)
            connection.sendmsg([REQUEST], rights)
            if reply := connection.recv(4096, _socket.MSG_WAITALL):
                return reply.split(b"\0")
        except OSError:
            pass
        finally:
            connection.close()
        time.sleep(0.1)
    return [b"refused", b"the node agent does not answer"]


def _enter(namespace: bytes) -> None:
    descriptor = posix.open(namespace, posix.O_RDONLY | posix.O_CLOEXEC)
    if hasattr(posix, "setns"):
        posix.setns(descriptor, _CLONE_NEWNET)
        return
    import ctypes  # Python 3.11 has no setns.

    if ctypes.CDLL(None).setns(descriptor, _CLONE_NEWNET):
        sys.exit(f"larkpool: could not enter {namespace.decode()}")


def main() -> None:
    # Python has already added to its own copy of the environment.
    with open("/proc/self/environ", "rb") as file:
        environment = dict(entry.partition(b"=")[::2] for entry in file.read().split(b"\0") if entry)
    if "-classad" not in sys.argv:
        # "PARENT_PID PARENT_ADDRESS 1 DESCRIPTOR*STATE*... 1 DESCRIPTOR*STATE*... 0"
        inherited = environment[b"CONDOR_INHERIT"].split()[2:6]
        sockets = [
            int(state.partition(b"*")[0])
            for kind, state in zip(inherited[::2], inherited[1::2], strict=False)
            if kind == b"1"
        ]
        verdict, detail, *settings = _ask(*sockets)
        if verdict != b"attached":
            sys.exit(f"larkpool: this job gets no network, so it goes back to the queue: {detail.decode()}")
        _enter(detail)
        # Without it the starter listens on files, for an access point that calls back. The shared port's daemon
        # could not reach an abstract socket in this namespace.
        environment.pop(b"CONDOR_PRIVATE_SHARED_PORT_COOKIE", None)
        environment.update(setting.partition(b"=")[::2] for setting in settings)
    # Python ignores these, and the job would inherit that.
    for number in (_signal.SIGPIPE, _signal.SIGXFSZ):
        _signal.signal(number, _signal.SIG_DFL)
    posix.execve(_STARTER, ["condor_starter", *sys.argv[1:]], environment)


if __name__ == "__main__":
    main()
