"""XRootD's sessions, from the recorder's files. XRootD follows no link and refuses ``..``, so its paths are true."""

import contextlib
import os
from dataclasses import dataclass, field
from pathlib import Path

from ansible_collections.larkpool.htcondor.plugins.module_utils import transfer_servers
from ansible_collections.larkpool.htcondor.plugins.module_utils.transfer_files import XROOTD_SESSIONS

from larkpool.shared import service
from larkpool.transfers.kernel import DirectoryBell
from larkpool.transfers.rules import File
from larkpool.transfers.transfer import Sighting


@dataclass
class _Session:
    revision: tuple[int, int] = (0, 0)
    closed: int = 0
    known: dict[tuple[str, str], File] = field(default_factory=dict)


class XRootD:
    service = "xrootd"

    def __init__(self) -> None:
        self._bell = DirectoryBell()
        self._sessions: dict[int, _Session] = {}
        self._started = False
        self.descriptors = [self._bell.descriptor]

    def warnings(self) -> list[str]:
        if os.path.isdir(XROOTD_SESSIONS) and not transfer_servers.running_stamp():
            return ["XRootD's recorder has stopped, so its new transfers get no queue until it is idle and restarts"]
        return []

    def is_eager(self, now: float) -> bool:
        return False

    def look(self, now: float, everywhere: bool) -> dict[int, Sighting]:
        """The sessions that have changed, by the inode of their first socket."""
        if not self._bell.has_rung() and not everywhere:
            return {}
        revisions = {}
        with contextlib.suppress(FileNotFoundError):
            # The directory is a new one after each start of XRootD.
            self._bell.watch(XROOTD_SESSIONS)
            for entry in os.scandir(XROOTD_SESSIONS):
                with contextlib.suppress(FileNotFoundError):
                    if entry.name.endswith(".json"):
                        revisions[int(entry.name[:-5])] = entry.inode(), entry.stat().st_mtime_ns
        changed = {inode: Sighting() for inode in self._sessions.keys() - revisions.keys()}
        self._sessions = {inode: self._sessions.get(inode) or _Session() for inode in revisions}
        for inode, session in self._sessions.items():
            if session.revision != revisions[inode]:
                session.revision = revisions[inode]
                with contextlib.suppress(FileNotFoundError):
                    changed[inode] = self._read(inode, session)
        self._started = True
        return changed

    def _read(self, inode: int, session: _Session) -> Sighting:
        if not (record := service.load(Path(XROOTD_SESSIONS, f"{inode}.json"))):
            return Sighting()
        known = session.known
        session.known = {(path, way): known.get((path, way)) or _describe(path, way) for path, way in record["files"]}
        files = [*session.known.values(), *[File("/", "out", "is one of too many")] * record["more"]]
        news = [(path, way) for number, path, way in record["closed"] if number > session.closed and self._started]
        session.closed = record["closed"][-1][0] if record["closed"] else 0
        closed = tuple(known.get(file) or _describe(*file) for file in news)
        return Sighting(record["account"], frozenset(record["sockets"]), tuple(files), closed)


def _describe(path: str, direction: str) -> File:
    path = os.path.normpath("/" + path.lstrip("/"))
    try:
        return File(path, direction, "has hard links" if os.lstat(path).st_nlink > 1 else "")
    except PermissionError:
        return File(path, direction)
    except OSError:
        # An upload's file may not be there yet.
        return File(path, direction, "has lost its name" if direction == "out" else "")
