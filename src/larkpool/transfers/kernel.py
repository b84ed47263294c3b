"""System calls that Python lacks."""

import contextlib
import ctypes
import os
import struct
from collections.abc import Iterator
from typing import NamedTuple

_libc = ctypes.CDLL(None, use_errno=True)
_AT_FDCWD, _AT_RECURSIVE = -100, 0x8000
_FAN_CLOEXEC_NONBLOCK, _FAN_ADD_MOUNT = 0x3, 0x11
_CLOSE_WRITE, _CLOSE_NOWRITE, _OPEN = 0x8, 0x10, 0x20
_EVENT = struct.Struct("=I4xQii")
_IN_MOVED_TO_OR_DELETE = 0x280
_MS_RECURSIVE_BIND, _MS_PRIVATE = 0x5000, 1 << 18
_SYS_MOUNT_SETATTR = 442
_READ_ONLY, _NO_SUID_DEV_EXEC, _NO_SYMLINKS = 0x1, 0xE, 0x200000


def _checked(result: int, what: str) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{what}: {os.strerror(ctypes.get_errno())}")
    return result


class FileEvent(NamedTuple):
    pid: int
    link: str
    """The file's entry under /proc, good until the next event."""
    closed: bool
    written: bool


class FileEvents:
    """Who opens and closes which file on the watched mounts. Nobody waits for the listener."""

    def __init__(self) -> None:
        flags = os.O_RDONLY | os.O_NONBLOCK | os.O_CLOEXEC
        self.descriptor = _checked(_libc.fanotify_init(_FAN_CLOEXEC_NONBLOCK, flags), "fanotify")

    def watch(self, mount: str) -> None:
        mask = ctypes.c_uint64(_OPEN | _CLOSE_WRITE | _CLOSE_NOWRITE)
        _checked(_libc.fanotify_mark(self.descriptor, _FAN_ADD_MOUNT, mask, _AT_FDCWD, os.fsencode(mount)), "fanotify")

    def read(self) -> Iterator[FileEvent]:
        """Raises OSError for a file that root may not open, as on NFS."""
        try:
            data = os.read(self.descriptor, 1024 * _EVENT.size)
        except BlockingIOError:
            return
        with contextlib.ExitStack() as files:
            events = [event for event in _EVENT.iter_unpack(data) if event[2] >= 0]
            for _, _, descriptor, _ in events:
                files.callback(os.close, descriptor)
            for _, mask, descriptor, pid in events:
                closed = bool(mask & (_CLOSE_WRITE | _CLOSE_NOWRITE))
                yield FileEvent(pid, f"/proc/self/fd/{descriptor}", closed, bool(mask & _CLOSE_WRITE))


class DirectoryBell:
    """Readable once a file was moved into a directory, or deleted from it."""

    def __init__(self) -> None:
        self.descriptor = _checked(_libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC), "inotify")

    def watch(self, directory: str) -> None:
        _checked(_libc.inotify_add_watch(self.descriptor, os.fsencode(directory), _IN_MOVED_TO_OR_DELETE), directory)

    def has_rung(self) -> bool:
        try:
            return bool(os.read(self.descriptor, 1 << 20))
        except BlockingIOError:
            return False


def hurry() -> None:
    """Run ahead of the transfers themselves, where that is allowed, so that a busy server still reports in time."""
    with contextlib.suppress(PermissionError):
        os.setpriority(os.PRIO_PROCESS, 0, -10)


def bind(source: str, target: str, writable: bool) -> None:
    """Show a directory at a second place, where the kernel follows no symbolic link in it.

    What is mounted in it later would follow them, so it doesn't show there.
    """
    there = os.fsencode(target)
    _checked(_libc.mount(os.fsencode(source), there, None, ctypes.c_ulong(_MS_RECURSIVE_BIND), None), f"mount {source}")
    attributes = struct.pack("=Q8xQ8x", _NO_SYMLINKS | _NO_SUID_DEV_EXEC | (0 if writable else _READ_ONLY), _MS_PRIVATE)
    size = ctypes.c_size_t(len(attributes))
    done = _libc.syscall(_SYS_MOUNT_SETATTR, _AT_FDCWD, there, _AT_RECURSIVE, attributes, size)
    _checked(done, f"turn off symbolic links in {source}, which needs Linux 5.14")
