"""GridFTP's sessions, from the kernel alone: each is a process with its user's uid, its file and its sockets."""

import contextlib
import errno
import os
import pwd
import stat
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ansible_collections.larkpool.htcondor.plugins.module_utils import transfer_servers
from ansible_collections.larkpool.htcondor.plugins.module_utils.transfer_files import is_within

from larkpool.transfers.kernel import FileEvents
from larkpool.transfers.rules import File
from larkpool.transfers.transfer import Sighting

_PROGRAM = "globus-gridftp-"  # as the kernel shortens it
_EAGER_FOR = 2.0
"""Data connections may come after the file, and nothing announces them."""


@dataclass
class _Session:
    account: str = ""
    watched: bool = False
    eager_until: float = 0
    last: Sighting = field(default_factory=Sighting)
    closed: list[File] = field(default_factory=list)
    known: dict[tuple[str, str], tuple[str, File]] = field(default_factory=dict)
    """By descriptor and inode: the link's text, and the file. On NFS each stat would flush an upload."""


class GridFtp:
    service = "gridftp"

    def __init__(self, exports: Sequence[str]) -> None:
        self._exports = {os.path.realpath(path): path for path in exports}
        self._sessions: dict[int, _Session] = {}
        self._fault = ""
        self._events: FileEvents | None = None
        try:
            self._events = FileEvents()
        except OSError as error:
            self._fault = str(error.strerror)
        self.descriptors = [self._events.descriptor] if self._events else []

    def warnings(self) -> list[str]:
        return [f"GridFTP's files are polled for, so a small one may miss its queue ({self._fault})"] * bool(
            self._fault
        )

    def is_eager(self, now: float) -> bool:
        return any(self._is_eager(session, now) for session in self._sessions.values())

    def _is_eager(self, session: _Session, now: float) -> bool:
        return now < session.eager_until or bool(self._fault and session.account)

    def look(self, now: float, everywhere: bool) -> dict[int, Sighting]:
        """The sessions that have changed, by pid."""
        changed = self._list() if everywhere else {}
        self._hear(now)
        for pid, session in self._sessions.items():
            if everywhere or self._is_eager(session, now):
                # /proc gives any of these for a session that has just ended. It goes with the next listing.
                with contextlib.suppress(FileNotFoundError, ProcessLookupError, PermissionError):
                    seen = self._inspect(pid, session)
                    if seen != session.last or session.closed:
                        changed[pid] = replace(seen, closed=tuple(session.closed))
                        session.last, session.closed, session.eager_until = seen, [], now + _EAGER_FOR
        return changed

    def _list(self) -> dict[int, Sighting]:
        pids = transfer_servers.gridftp_processes()
        ended = {pid: Sighting() for pid in self._sessions.keys() - pids}
        self._sessions = {pid: self._sessions.get(pid) or _Session() for pid in pids}
        return ended

    def _hear(self, now: float) -> None:
        try:
            for event in self._events.read() if self._events else ():
                if event.pid not in self._sessions and event.pid in transfer_servers.gridftp_processes():
                    self._sessions[event.pid] = _Session()
                if session := self._sessions.get(event.pid):
                    session.eager_until = now + _EAGER_FOR
                    if event.closed and (file := self._describe(event.link, _read_link(event.link), event.written)):
                        session.closed.append(file)
        except OSError as error:
            self._fault = f"fanotify: {error.strerror}"

    def _inspect(self, pid: int, session: _Session) -> Sighting:
        if not session.account:
            self._identify(pid, session)
        if not session.account:
            return Sighting()
        sockets, known = set(), {}
        for number in os.listdir(f"/proc/{pid}/fd"):
            with contextlib.suppress(FileNotFoundError):
                link = f"/proc/{pid}/fd/{number}"
                if (target := _read_link(link)).startswith("socket:["):
                    sockets.add(int(target[8:-1]))
                elif target[:1] in "/" and target != os.devnull:
                    facts = _fields(f"/proc/{pid}/fdinfo/{number}")
                    key = number, facts.get("ino", "")
                    was, file = session.known.get(key, ("", None))
                    if was != target:
                        written = int(facts["flags"], 8) & os.O_ACCMODE != os.O_RDONLY
                        # A file that is moved out of the exports keeps its last path.
                        file = self._describe(link, target, written) or file
                    if file:
                        known[key] = target, file
        session.known = known
        return Sighting(session.account, frozenset(sockets), tuple(file for _, file in known.values()))

    def _identify(self, pid: int, session: _Session) -> None:
        status = _fields(f"/proc/{pid}/status")
        # Only then has systemd given it mounts of its own, on which nobody else opens files.
        if self._events and not session.watched and status["Name"] == _PROGRAM:
            session.watched = True
            for directory in self._exports:
                try:
                    self._events.watch(f"/proc/{pid}/root{directory}")
                except OSError as error:
                    if os.path.exists(f"/proc/{pid}/root{directory}"):
                        self._fault = f"{directory}: {error.strerror}"
        if uid := int(status["Uid"].split()[0]):
            try:
                session.account = pwd.getpwuid(uid).pw_name
            except KeyError:
                session.account = str(uid)

    def _describe(self, link: str, target: str, written: bool) -> File | None:
        real = next((real for real in self._exports if is_within(target, real)), None)
        if real is None and target:
            return None
        path, direction = self._exports[real] + target[len(real) :] if real else "/", "in" if written else "out"
        try:
            facts = os.stat(link)
        except FileNotFoundError:
            raise
        except OSError:
            return File(path, direction)
        if not stat.S_ISREG(facts.st_mode):
            return None
        if not target or target.endswith(" (deleted)"):
            return File(path, direction, "has lost its name")
        return File(path, direction, "has hard links" if facts.st_nlink > 1 else "")


def _read_link(link: str) -> str:
    """Empty for a path that has grown too long for the kernel to tell."""
    try:
        return os.readlink(link)
    except OSError as error:
        if error.errno != errno.ENAMETOOLONG:
            raise
        return ""


def _fields(path: str) -> dict[str, str]:
    rows = (line.partition(":") for line in os.fsdecode(Path(path).read_bytes()).splitlines())
    return {name: value.strip() for name, _, value in rows}
