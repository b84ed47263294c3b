"""The daemons' calls on the operating system."""

import contextlib
import ctypes
import os
import socket
import stat
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

_CLONE_NEWNET = 0x40000000
_SYS_PIDFD_GETFD = 438
_libc = ctypes.CDLL(None, use_errno=True)


class NetworkError(Exception):
    """Something is wrong with this host's network. The text is shown to operators."""


def run(*command: str, lines: Iterable[str] = (), accept: tuple[int, ...] = (0,), timeout: float = 60) -> str:
    """Run a command with ``lines`` as its input, and return its output."""
    text = "".join(f"{line}\n" for line in lines)
    try:
        done = subprocess.run(command, input=text, capture_output=True, text=True, timeout=timeout, check=False)
    except subprocess.TimeoutExpired as error:
        raise NetworkError(f"{command[0]} did not finish in {timeout:g} s") from error
    if done.returncode not in accept:
        raise NetworkError(f"{command[0]} failed: {' '.join(done.stderr.split())}")
    return done.stdout


def batch(program: str, lines: Iterable[str]) -> None:
    run(program, "-batch", "-", lines=lines)


def set_sysctls(values: Mapping[str, object]) -> None:
    """Set keys under /proc/sys/net, in the calling thread's namespace. Keys of a family that is off are passed over."""
    for key, value in values.items():
        with contextlib.suppress(FileNotFoundError), open(f"/proc/sys/net/{key}", "wb", buffering=0) as file:
            file.write(str(value).encode())


def has_ipv6() -> bool:
    return os.path.isdir("/proc/sys/net/ipv6")


def quiet(name: str) -> str:
    """Keep the host's stack off a bridge port: the userspace datapath leaves it a copy of every frame."""
    return f"link set {name} arp off" + (" addrgenmode none" if has_ipv6() else "")


def has_link(name: str) -> bool:
    try:
        return bool(socket.if_nametoindex(name))
    except OSError:
        return False


def byte_counts(pid: int) -> dict[str, tuple[int, int]]:
    """Bytes received and sent by each device in a process's network namespace."""
    with open(f"/proc/{pid}/net/dev", "rb", buffering=0) as file:
        rows = (line.replace(":", " ").split() for line in os.fsdecode(file.readall()).splitlines()[2:])
    return {row[0]: (int(row[1]), int(row[9])) for row in rows}


def start_time(pid: int) -> int | None:
    """When a live process started, in ticks since boot. With the pid, this names it for good."""
    try:
        state, *fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return None
    return None if state == b"Z" else int(fields[18])


@contextlib.contextmanager
def inside(namespace: Path) -> Iterator[None]:
    """Move the calling thread, and the commands that it runs, into a network namespace."""
    with open("/proc/thread-self/ns/net") as home, open(namespace) as away:
        _setns(away.fileno())
        try:
            yield
        finally:
            _setns(home.fileno())


def sockets_of(pid: int) -> Iterator[socket.socket]:
    """Copies of a process's sockets, each open until the next is asked for. None where the kernel forbids it."""
    process = os.pidfd_open(pid)
    try:
        for number in os.listdir(f"/proc/{pid}/fd"):
            if (copy := _libc.syscall(_SYS_PIDFD_GETFD, process, int(number), 0)) < 0:
                continue
            if not stat.S_ISSOCK(os.fstat(copy).st_mode):
                os.close(copy)
                continue
            with socket.socket(fileno=copy) as found:
                yield found
    finally:
        os.close(process)


def _setns(descriptor: int) -> None:
    if _libc.setns(descriptor, _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), f"setns: {os.strerror(ctypes.get_errno())}")
