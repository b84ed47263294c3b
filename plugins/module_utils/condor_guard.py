"""What the guards share. The master starts a guard in place of a daemon; the guard waits, and then becomes it."""

from __future__ import annotations

import contextlib
import os
import pwd
import signal
import stat
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NoReturn, TextIO, TypeVar

T = TypeVar("T")

PROGRAMS = Path("/usr/local/libexec/larkpool")
HAD_GUARD = PROGRAMS / "had_guard"
SCHEDD_GUARD = PROGRAMS / "schedd_guard"
STATUS_FILES = {"HAD": "HADGuardStatus", "SCHEDD": "ScheddGuardStatus"}
"""In LOG, while a guard holds its daemon back: one line that says why."""
_LINE_BYTES = 1000


def ask(*command: str, seconds: float = 30, given: bytes = b"") -> bytes | None:
    """A tool's output, or None if it fails or takes too long."""
    # What the master hands down is for the daemon. A tool would take it for its own.
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_INHERIT")}
    try:
        done = subprocess.run(command, input=given, env=environment, capture_output=True, timeout=seconds, check=False)
    except subprocess.TimeoutExpired:
        return None
    return None if done.returncode else done.stdout


def at_once(function: Callable[[str], T], names: Iterable[str]) -> dict[str, T]:
    """So that hosts which don't answer cost one timeout between them."""
    names = list(dict.fromkeys(names))
    with ThreadPoolExecutor(max(1, len(names))) as threads:
        return dict(zip(names, threads.map(function, names)))


def knob(name: str) -> str:
    return (ask("condor_config_val", name) or b"").decode(errors="replace").strip()


def words(name: str) -> list[str]:
    return knob(name).replace(",", " ").split()


def give_to_condor(descriptor: int) -> None:
    account = pwd.getpwnam("condor")
    os.fchown(descriptor, account.pw_uid, account.pw_gid)


def open_regular(path: Path, flags: int, mode: int = 0o644) -> int:
    """For root in a directory of the account condor, which could put a link or a pipe in a file's place."""
    descriptor = os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, mode)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(f"{path} is not a regular file")
    return descriptor


def read_regular(path: Path, limit: int = -1) -> bytes:
    with open(open_regular(path, os.O_RDONLY), "rb") as file:
        return file.read(limit)


def read_line(path: Path, limit: int = _LINE_BYTES) -> str:
    """A short text such as a guard's status, fit to print. Empty unless a regular file holds it."""
    try:
        text = read_regular(path, limit).decode(errors="replace")
    except OSError:
        return ""
    return "".join(filter(str.isprintable, " ".join(text.split())))


@contextlib.contextmanager
def directory(path: Path, parent: int | None = None, *, roots: bool = True) -> Iterator[int]:
    """Opens a directory that is no link and, with ``roots``, is root's. ``parent`` is the open one that holds it."""
    try:
        flags = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
        descriptor = os.open(path if parent is None else path.name, flags, dir_fd=parent)
    except NotADirectoryError:
        raise OSError(f"{path} is a link or a file, and must be a directory") from None
    try:
        if roots and os.fstat(descriptor).st_uid != os.geteuid():
            raise OSError(f"{path} doesn't belong to root: see who made it, and that the export has no_root_squash")
        yield descriptor
    finally:
        os.close(descriptor)


def within(descriptor: int, name: str) -> Path:
    """A file in an open directory, whatever has become of that directory's name."""
    return Path(f"/proc/self/fd/{descriptor}", name)


class Guard:
    def __init__(self, daemon: str) -> None:
        self.daemon, self.pid = daemon, os.getpid()
        # The master starts its daemons with signals blocked, and reconfigures them by SIGHUP.
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        for number in (signal.SIGTERM, signal.SIGQUIT):
            signal.signal(number, lambda *_: os._exit(0))
        self._blocked = signal.pthread_sigmask(signal.SIG_SETMASK, ())
        self._status = Path(knob("LOG"), STATUS_FILES[daemon])
        self._log = self._status.with_name("GuardLog")

    def log(self, message: str) -> None:
        with contextlib.suppress(OSError), _opened(self._log, os.O_APPEND) as file:
            print(time.strftime("%m/%d/%y %H:%M:%S"), f"{self.daemon}: {message}", file=file)

    def wait(self, obstacle: Callable[[], str]) -> None:
        """Until ``obstacle`` names none."""
        last = ""
        while found := _named(obstacle):
            if found != last:
                self.log(f"waits, as {found}")
                last = found
                self._status.unlink(missing_ok=True)
                with _opened(self._status, os.O_EXCL) as file:
                    print(found, file=file)
            time.sleep(2)
        self._status.unlink(missing_ok=True)

    def resign(self, reason: str) -> NoReturn:
        """The master then starts whatever its files now name."""
        self.log(f"ends, as {reason}")
        self._status.unlink(missing_ok=True)
        sys.exit(0)

    def become(self, program: str, danger: Callable[[], str], stop: signal.Signals) -> NoReturn:
        """Runs the daemon as this process. A child calls ``danger`` every second, and stops it once that names one."""
        binary = Path(knob("SBIN"), program)
        if not os.fork():
            try:
                found = ""
                while os.getppid() == self.pid and not found:
                    time.sleep(1)
                    found = _named(danger)
                if os.getppid() == self.pid:
                    os.kill(self.pid, stop)
                    self.log(f"stopped, as {found}")
                while os.getppid() == self.pid:  # what this child holds, it holds until the daemon is gone
                    time.sleep(0.1)
            finally:
                os._exit(0)
        signal.pthread_sigmask(signal.SIG_SETMASK, self._blocked)
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
        os.execv(binary, [program, *sys.argv[1:]])


def _named(check: Callable[[], str]) -> str:
    try:
        return check()
    except OSError as error:
        return str(error)


def _opened(path: Path, flag: int) -> TextIO:
    return open(open_regular(path, os.O_WRONLY | os.O_CREAT | flag), "w")
