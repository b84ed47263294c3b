"""Starts XRootD where it sees only the exports, beside a recorder that keeps a file for each of its sessions.

The recorder lives as long as XRootD, so the watcher can come and go. XRootD serves on without either.
"""

import contextlib
import fcntl
import json
import os
import pwd
import shutil
import signal
import socket
import sys
import time
from pathlib import Path

from ansible_collections.larkpool.htcondor.plugins.module_utils import transfer_files as files
from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import DaemonError
from ansible_collections.larkpool.htcondor.plugins.module_utils.transfer_servers import refuse_users_link

from larkpool.shared import service
from larkpool.transfers import kernel
from larkpool.transfers.transfer import printable
from larkpool.transfers.xrootd_log import Sessions

_GATHER = 0.002
"""Seconds. Most opens that fail have done so by then, and are never recorded."""
_BATCH, _LONGEST = 2000, 1 << 16


def main() -> None:
    stamp = Path(files.XROOTD_STAMP).read_text()
    account = pwd.getpwnam(files.XROOTD_ACCOUNT)
    for export in json.loads(Path(files.XROOTD_EXPORTS).read_text()):
        try:
            refuse_users_link(export["path"])
        except DaemonError as error:
            print(f"left out: {error}", flush=True)
            continue
        os.makedirs(files.XROOTD_ROOT + export["path"], exist_ok=True)
        kernel.bind(export["path"], files.XROOTD_ROOT + export["path"], export["writable"])
    os.makedirs(files.XROOTD_SESSIONS, 0o700, exist_ok=True)
    os.makedirs(files.XROOTD_ADMIN, 0o700, exist_ok=True)
    shutil.chown(files.XROOTD_ADMIN, account.pw_uid, account.pw_gid)

    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    server = os.getpid()
    if not os.fork():
        theirs.close()
        _record(ours, server, stamp)
        return
    os.dup2(theirs.fileno(), sys.stderr.fileno())
    os.initgroups(account.pw_name, account.pw_gid)
    os.setgid(account.pw_gid)
    os.setuid(account.pw_uid)
    os.execve("/usr/bin/xrootd", ["xrootd", "-c", files.XROOTD_CONFIG], {"PATH": os.defpath})


def _record(log: socket.socket, server: int, stamp: str) -> None:
    def inode_of(descriptor: str) -> int | None:
        with contextlib.suppress(OSError):
            if (target := os.readlink(f"/proc/{server}/fd/{descriptor}")).startswith("socket:["):
                return int(target[8:-1])
        return None

    # It ends with XRootD, whose last words say why.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    kernel.hurry()
    sessions, ready = Sessions(inode_of), False
    with open(files.XROOTD_RUNNING, "w") as running:
        fcntl.flock(running, fcntl.LOCK_EX)
        print(stamp, end="", file=running, flush=True)
        while messages := _receive(log):
            for message in messages:
                sessions.read(message)
            while sessions.changed:
                inode, session = sessions.changed.popitem()
                path = Path(files.XROOTD_SESSIONS, f"{inode}.json")
                if session:
                    service.store(path, session.record())
                else:
                    path.unlink(missing_ok=True)
            text = "".join(printable(each.removesuffix("\n")) + "\n" * each.endswith("\n") for each in messages)
            with contextlib.suppress(OSError):
                os.write(sys.stdout.fileno(), text.encode())
            if not ready and any(each.endswith(" initialization completed.\n") for each in messages if _is_last(each)):
                ready = True
                with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
                    systemd.sendto(b"READY=1", os.environ["NOTIFY_SOCKET"].replace("@", "\0", 1))


def _is_last(message: str) -> bool:
    """Each part of XRootD announces that it is ready, and then the whole."""
    return message.startswith("------ xrootd ") and "@" in message


def _receive(log: socket.socket) -> list[str]:
    if not (first := log.recv(_LONGEST)):
        return []
    time.sleep(_GATHER)
    messages = [first]
    with contextlib.suppress(BlockingIOError):
        while len(messages) < _BATCH and (message := log.recv(_LONGEST, socket.MSG_DONTWAIT)):
            messages.append(message)
    # One that was cut short must not make the next look like its rest.
    return [os.fsdecode(message) + "\n" * (len(message) == _LONGEST) for message in messages]


if __name__ == "__main__":
    main()
