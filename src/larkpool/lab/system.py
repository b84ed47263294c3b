"""Running programs on this machine, and waiting."""

import contextlib
import os
import shlex
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
Progress = Callable[[str], None]
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class LabError(Exception):
    """The lab could not do what was asked; the message says why."""


def silent(_line: str) -> None:
    """Progress that nobody reads."""


def run(
    argv: Sequence[str | Path],
    *,
    input: str = "",
    timeout: float | None = 300,
    check: bool = True,
    label: str | None = None,
    **options: Any,
) -> subprocess.CompletedProcess[str]:
    """Run a program to its end. On a timeout or an interrupt its whole process group ends too."""
    label = label or shlex.join(map(str, argv))
    pipe = subprocess.PIPE
    with subprocess.Popen(
        argv, stdin=pipe, stdout=pipe, stderr=pipe, errors="replace", start_new_session=True, **options
    ) as process:
        try:
            stdout, stderr = process.communicate(input, timeout)
        except subprocess.TimeoutExpired:
            raise LabError(f"{label}: no end after {timeout} s") from None
        finally:
            if process.poll() is None:
                _stop_group(process)
    if check and process.returncode:
        raise LabError(f"{label}: exit status {process.returncode}\n{stdout[-4000:]}{stderr[-4000:]}".rstrip())
    return subprocess.CompletedProcess(argv, process.returncode, stdout, stderr)


def _stop_group(process: subprocess.Popen[str]) -> None:
    with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
        os.killpg(process.pid, signal.SIGTERM)
        process.wait(10)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


def wait_until(condition: Callable[[], T | None], what: str, timeout: float = 120, interval: float = 0.3) -> T:
    """Poll until ``condition`` returns something true, and return that."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise LabError(f"waited {timeout} s for {what}; last saw {value!r}")
        time.sleep(interval)
    return value


@contextlib.contextmanager
def on_stop_signals(handler: Callable[[int, Any], Any] | signal.Handlers) -> Iterator[None]:
    """Treat Ctrl-C, termination and a closed terminal alike."""
    previous = {number: signal.signal(number, handler) for number in STOP_SIGNALS}
    try:
        yield
    finally:
        for number, old in previous.items():
            signal.signal(number, old)


def write(path: Path, text: str, mode: int = 0o644) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    # In an image the path may be an absolute link, which would lead to this machine's own file.
    path.unlink(missing_ok=True)
    path.write_text(text)
    path.chmod(mode)
