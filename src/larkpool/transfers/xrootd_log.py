"""XRootD's sessions, from its messages.

One process with one uid serves everybody, so only XRootD knows whose a socket is. Its log is a socket that keeps each
write apart, and every pattern here is anchored at the start of one, ahead of any text of a client's. So a path with a
newline in it is still only a path.
"""

import re
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

MOST_FILES = 1024
_LINK = r"(?P<link>[\w.-]*:(?P<fd>\d+)@\S+)"
_START = r"\d{6} \d\d:\d\d:\d\d(?:\.\d+)? (?P<thread>\d+) "


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(f"{_START}{text}\n", re.ASCII | re.DOTALL)


_LOGIN = _pattern(rf"XrootdXeq: {_LINK} (?:pub|pvt) IP\w\w (?:TLS\S* )?login as (?P<account>\S+)")
_BOUND = _pattern(rf"XrootdXeq: FD (?P<stream>\d+)#\d+ bound {_LINK}")
_GONE = _pattern(rf"XrootdXeq: {_LINK} disc .*")
_OPEN = _pattern(rf"{_LINK} ofs_open: (?P<mode>[0-9a-f]+)-[0-7]+ (?:\([0-7]+\) )?fn=(?P<path>.*)")
_CLOSE = _pattern(rf"{_LINK} ofs_close: use=-?\d+ fn=(?P<path>.*)")
_WRITING = 0x303


@dataclass
class Session:
    account: str
    sockets: list[int]
    files: list[tuple[str, str]] = field(default_factory=list)
    """Path and direction."""
    closed: deque[tuple[int, str, str]] = field(default_factory=lambda: deque(maxlen=64))
    """The latest, numbered."""
    opening: tuple[str, tuple[str, str]] | None = None
    """The thread and file of an open that may yet fail."""

    def record(self) -> dict[str, Any]:
        files = list(dict.fromkeys(self.files))
        listed = {"files": files[:MOST_FILES], "more": len(files) > MOST_FILES, "closed": list(self.closed)}
        return {"account": self.account, "sockets": self.sockets, **listed}


class Sessions:
    def __init__(self, inode_of: Callable[[str], int | None]) -> None:
        self._inode_of = inode_of
        self._by_link: dict[str, Session] = {}
        self._mid_line = False
        self.changed: dict[int, Session | None] = {}
        """By the inode of the first socket. None for a session that has ended."""

    def read(self, message: str) -> None:
        # Some plugins write a line in pieces, and a later piece may be all a client's text.
        is_piece, self._mid_line = self._mid_line, not message.endswith("\n")
        if is_piece:
            return
        if found := _LOGIN.fullmatch(message):
            self._end(found["link"])
            if inode := self._inode_of(found["fd"]):
                self.changed[inode] = self._by_link[found["link"]] = Session(found["account"], [inode])
        elif found := _GONE.fullmatch(message):
            self._end(found["link"])
        for pattern, handle in ((_OPEN, self._open), (_CLOSE, self._close), (_BOUND, self._bind)):
            if (found := pattern.fullmatch(message)) and (session := self._by_link.get(found["link"])):
                handle(session, found)
                self.changed[session.sockets[0]] = session

    def _end(self, link: str) -> None:
        if session := self._by_link.pop(link, None):
            self.changed[session.sockets[0]] = None

    def _bind(self, session: Session, found: re.Match[str]) -> None:
        if inode := self._inode_of(found["stream"]):
            session.sockets.append(inode)

    def _open(self, session: Session, found: re.Match[str]) -> None:
        file = found["path"], "in" if int(found["mode"], 16) & _WRITING else "out"
        session.files.append(file)
        session.opening = found["thread"], file

    def _close(self, session: Session, found: re.Match[str]) -> None:
        if file := next((file for file in session.files if file[0] == found["path"]), None):
            session.files.remove(file)
            session.closed.append((session.closed[-1][0] + 1 if session.closed else 1, *file))
            session.opening = None
        # An open that fails is followed at once by the close of a file with no path.
        elif not found["path"].startswith("/") and session.opening and session.opening[0] == found["thread"]:
            session.files.remove(session.opening[1])
            session.opening = None
