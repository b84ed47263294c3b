"""The job queue and the accountant as archives, made while their daemons run and in flat memory."""

from __future__ import annotations

import contextlib
import grp
import gzip
import os
import pwd
import re
import shutil
import stat
import tarfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Any

from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_tools import CondorError, run

RESERVE = 256 * 2**20
"""The bytes that stay free on a disk, since a schedd dies of a full spool."""

_LOG = "log"
_BLOCK = 2**16


def _knob(daemon: str, name: str) -> str:
    return run("condor_config_val", "-subsystem", daemon, name, tolerate="^Not defined").strip()


class State:
    """A daemon's log of ClassAd transactions, which it only appends to or replaces by a rename."""

    RECORD: re.Pattern[bytes]

    def __init__(self, spool: Path, log: Path) -> None:
        self.spool, self.log = spool, log

    def records(self) -> int:
        """How many jobs or users it holds."""
        if not self.log.exists():
            return 0
        with self.log.open("rb") as file:
            return sum(1 if match[1] == b"1" else -1 for match in map(self.RECORD.match, file) if match)

    def in_use(self) -> str:
        """What a restore would displace, if anything."""
        raise NotImplementedError

    def others(self) -> list[str]:
        """What belongs to it in the spool."""
        return []

    def pack(self, target: IO[bytes], with_others: bool = True) -> None:
        with gzip.GzipFile(fileobj=target, mode="wb", compresslevel=3) as zipped, _tar(zipped, "w|") as archive:
            with contextlib.suppress(FileNotFoundError), self.log.open("rb") as file:
                # HTCondor drops a last transaction that has no end, but takes a torn line for damage.
                _add(archive, _LOG, os.fstat(file.fileno()), target, file, _whole_lines(file))
            for name in self.others() if with_others else ():
                _add_tree(archive, self.spool, name, target)

    def unpack(self, source: IO[bytes], stage: Path) -> None:
        """Into a directory that only root can enter. The archive is of users' files, so no path may leave it."""
        with _tar(source, "r|gz") as archive:
            for member in archive:
                parts, path = PurePosixPath(member.name).parts, stage / member.name
                known = bool(parts) and (parts == (_LOG,) or self.is_other(parts[0]))
                if not known or ".." in parts or path.parent.resolve() != path.parent or os.path.lexists(path):
                    raise CondorError(f"the backup holds {member.name!r:.120}, which has no place in a spool")
                need_room(stage, member.size)
                _extract(archive, member, path)
                archive.members.clear()

    def is_other(self, name: str) -> bool:
        return False

    def swap(self, stage: Path, aside: Path) -> None:
        """With the daemon stopped. The log leaves first and arrives last, so it never lacks its files."""
        for path in (self.log, *(self.spool / name for name in self.others())):
            if path.exists():
                aside.mkdir(mode=0o700, parents=True, exist_ok=True)
                _move(path, aside / path.name)
        for path in sorted(stage.iterdir(), key=lambda path: path.name == _LOG):
            _move(path, self.log if path.name == _LOG else self.spool / path.name)
        os.sync()


class Queue(State):
    RECORD = re.compile(rb"10([12]) [1-9]\d*\.\d+\s")

    def __init__(self) -> None:
        super().__init__(Path(_knob("SCHEDD", "SPOOL")), Path(_knob("SCHEDD", "JOB_QUEUE_LOG")))

    def in_use(self) -> str:
        """An empty queue too, as it is all that tells that the backup's jobs have ended."""
        if jobs := self.records():
            return f"{jobs} job(s) in its queue"
        return "an empty queue, whose ended jobs would run again" if self.log.exists() else ""

    def is_other(self, name: str) -> bool:
        return name.isdecimal() or name == "spool_version"

    def others(self) -> list[str]:
        return sorted(filter(self.is_other, os.listdir(self.spool)))


class Accountant(State):
    RECORD = re.compile(rb"10([12]) Customer\.\S+@")

    def __init__(self) -> None:
        spool = Path(_knob("NEGOTIATOR", "SPOOL"))
        super().__init__(spool, Path(_knob("NEGOTIATOR", "ACCOUNTANT_DATABASE_FILE") or spool / "Accountantnew.log"))

    def in_use(self) -> str:
        return f"{users} users' priorities" if (users := self.records()) else ""


def need_room(where: Any, size: int) -> None:
    """``where`` is a path or a descriptor."""
    disk = os.statvfs(where)
    if disk.f_bavail * disk.f_frsize < size + RESERVE:
        raise CondorError(
            f"this would leave less than {RESERVE // 2**20} MB free on the host's disk:"
            " make room, or back up with pool_backup_spool=false"
        )


def _tar(file: Any, mode: Any) -> Any:
    return tarfile.open(fileobj=file, mode=mode)


def _move(source: Path, target: Path) -> None:
    run("mv", "--no-target-directory", str(source), str(target))  # which keeps owners from one disk to another


def _whole_lines(file: IO[bytes]) -> int:
    end = os.fstat(file.fileno()).st_size
    while end:
        start = max(0, end - _BLOCK)
        if (at := os.pread(file.fileno(), end - start, start).rfind(b"\n")) >= 0:
            return start + at + 1
        end = start
    return 0


class _Padded:
    """A job may shorten its file while it is read."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file

    def read(self, size: int) -> bytes:
        return self.file.read(size).ljust(size, b"\0")


def _add(
    archive: Any, name: str, status: os.stat_result, target: IO[bytes], content: Any = None, size: int = 0
) -> None:
    """``content`` is a file, the target of a link, or nothing for a directory."""
    need_room(target.fileno(), size)
    member = tarfile.TarInfo(name)
    member.mode, member.mtime, member.size = status.st_mode & 0o1777, int(status.st_mtime), size
    member.uid, member.gid = status.st_uid, status.st_gid
    with contextlib.suppress(KeyError):
        member.uname = pwd.getpwuid(status.st_uid).pw_name
        member.gname = grp.getgrgid(status.st_gid).gr_name
    if content is None:
        member.type = tarfile.DIRTYPE
    elif isinstance(content, str):
        member.type, member.linkname = tarfile.SYMTYPE, content
    archive.addfile(member, _Padded(content) if member.isreg() else None)
    archive.members.clear()


def _add_tree(archive: Any, spool: Path, top: str, target: IO[bytes]) -> None:
    """Users own these directories and change them meanwhile. So no link is followed, and what goes is left out."""
    for directory, descriptor, name in _entries(spool, top):
        path = os.path.normpath(os.path.join(directory, name))
        with contextlib.suppress(FileNotFoundError):
            status = os.stat(name, dir_fd=descriptor, follow_symlinks=False)
            if stat.S_ISDIR(status.st_mode):
                _add(archive, path, status, target)
            elif stat.S_ISLNK(status.st_mode):
                _add(archive, path, status, target, os.readlink(name, dir_fd=descriptor))
            elif stat.S_ISREG(status.st_mode):
                with open(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=descriptor), "rb") as file:
                    status = os.fstat(file.fileno())
                    _add(archive, path, status, target, file, status.st_size)


def _entries(spool: Path, top: str) -> Iterator[tuple[str, int, str]]:
    root = os.open(spool, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield ".", root, top
        with contextlib.suppress(FileNotFoundError):
            for directory, folders, files, descriptor in os.fwalk(top, dir_fd=root):
                yield from ((directory, descriptor, name) for name in (*folders, *files))
    finally:
        os.close(root)


def _extract(archive: Any, member: tarfile.TarInfo, path: Path) -> None:
    if member.isdir():
        path.mkdir()
    elif member.issym():
        path.symlink_to(member.linkname)
    elif member.isreg():
        with path.open("xb") as file:
            shutil.copyfileobj(archive.extractfile(member), file)
    else:
        raise CondorError(f"the backup holds {member.name!r:.120}, which is no file, directory or link")
    # A rebuilt host gives the account condor another number.
    uid, gid = member.uid, member.gid
    with contextlib.suppress(KeyError):
        uid = pwd.getpwnam(member.uname).pw_uid
        gid = grp.getgrnam(member.gname).gr_gid
    os.chown(path, uid, gid, follow_symlinks=False)
    if not member.issym():
        path.chmod(member.mode & 0o1777)
        os.utime(path, (member.mtime, member.mtime))
