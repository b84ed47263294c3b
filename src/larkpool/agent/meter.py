"""Puts each job's byte counts where its starter reads usage from: ``.update.ad`` in the sandbox.

The starter reads that file for each update to the job's ad, the last of them just after the output transfer. So the
counts are written when a child of the starter exits, and often while it has none. A job exit hook would be simpler,
but with cgroup v2 any hook makes a 23.9 starter freeze and kill the root cgroup.
"""

import contextlib
import os
import select
import stat
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path

from larkpool.shared.system import byte_counts

_FILE = ".update.ad"
_RECORD = b"NetworkInUsage = %-20d\nNetworkOutUsage = %-20d\n"
_MARK = _RECORD[:17]
# The next look comes after a share of the time since the last child exited, between these bounds in seconds.
_WITH_CHILD = (0.5, 0.1, 30.0)
_WITHOUT_CHILD = (0.02, 0.03, 1.0)
_REWRITE_AFTER = 0.2


@dataclass(eq=False)
class _Starter:
    pid: int
    since: float = field(default_factory=time.monotonic)
    due: float = 0.0
    children: dict[int, int] = field(default_factory=dict)
    """A pidfd for each."""
    counts: tuple[int, int] | None = None
    written: float = 0.0


class Meter:
    def __init__(self) -> None:
        self._starters: dict[int, _Starter] = {}
        self._children: dict[int, tuple[_Starter, int]] = {}
        self._events = select.epoll()
        self._alarm = os.eventfd(0, os.EFD_NONBLOCK)
        self._events.register(self._alarm, select.EPOLLIN)
        threading.Thread(target=self._run, daemon=True, name="meter").start()

    def add(self, pid: int) -> None:
        self._starters[pid] = _Starter(pid, due=time.monotonic() + 0.05)
        os.eventfd_write(self._alarm, 1)

    def remove(self, pid: int) -> None:
        self._starters.pop(pid, None)

    def _run(self) -> None:
        while True:
            due = min((starter.due for starter in list(self._starters.values())), default=None)
            for descriptor, _ in self._events.poll(None if due is None else max(due - time.monotonic(), 0)):
                if descriptor == self._alarm:
                    os.eventfd_read(descriptor)
                    continue
                starter, child = self._children.pop(descriptor)
                self._events.unregister(descriptor)
                os.close(starter.children.pop(child))
                starter.since = starter.due = time.monotonic()
            now = time.monotonic()
            for starter in [each for each in list(self._starters.values()) if each.due <= now]:
                self._look(starter)

    def _look(self, starter: _Starter) -> None:
        # The starter can be gone at any point, and the job can do as it likes with its sandbox.
        with contextlib.suppress(OSError, KeyError, ValueError):
            counts, now = byte_counts(starter.pid)["eth0"], time.monotonic()
            # Unchanged counts are written again now and then, as the startd replaces the file.
            if counts != starter.counts or starter.written < max(starter.since, now - _REWRITE_AFTER):
                _write(starter, _RECORD % counts)
                starter.counts, starter.written = counts, now
        with contextlib.suppress(OSError):
            with open(f"/proc/{starter.pid}/task/{starter.pid}/children", "rb", buffering=0) as listing:
                children = listing.readall().split()
            for child in map(int, children):
                if child not in starter.children and (descriptor := _open_if_alive(child)) is not None:
                    starter.children[child] = descriptor
                    self._children[descriptor] = starter, child
                    self._events.register(descriptor, select.EPOLLIN)
        share, least, most = _WITH_CHILD if starter.children else _WITHOUT_CHILD
        now = time.monotonic()
        starter.due = now + min(max((now - starter.since) * share, least), most)


def _open_if_alive(pid: int) -> int | None:
    descriptor, probe = os.pidfd_open(pid), select.poll()
    probe.register(descriptor, select.POLLIN)
    if not probe.poll(0):
        return descriptor
    os.close(descriptor)
    return None


def _write(starter: _Starter, record: bytes) -> None:
    """End the file with the record. The directory is the job's, so only a plain file is written, by no link."""
    parts = Path(os.readlink(f"/proc/{starter.pid}/cwd")).parts
    depth = parts.index(f"dir_{starter.pid}") + 1
    # From HTCondor 25.4 the starter works in dir_PID/scratch, and keeps its own files beside that.
    place = Path(f"/proc/{starter.pid}/root", *parts[1:depth], "htcondor" if parts[depth:] else "")
    with contextlib.ExitStack() as stack:
        directory = os.open(place, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        stack.callback(os.close, directory)
        # Only once, so that the file can't come back while the starter empties the sandbox.
        flags = os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK | (os.O_CREAT if starter.counts is None else 0)
        file = os.open(_FILE, flags, 0o644, dir_fd=directory)
        stack.callback(os.close, file)
        found = os.fstat(file)
        if stat.S_ISREG(found.st_mode) and found.st_nlink == 1:
            start = max(found.st_size - len(record), 0)
            if (end := os.pread(file, len(record), start)) != record:
                os.pwrite(file, record, start if end.startswith(_MARK) else found.st_size)
