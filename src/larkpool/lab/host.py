"""A running host of the lab."""

import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from larkpool.lab import ssh
from larkpool.lab.jobs import Job
from larkpool.lab.spec import HostSpec
from larkpool.lab.system import LabError, run, wait_until
from larkpool.lab.wire import management_addresses

PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
BECOME = 'group=$(id -g -- "$0") && exec setpriv --reuid="$0" --regid="$group" --init-groups --reset-env "$@"'
SETTLE = f'cd 2>/dev/null; export PATH={PATH} LANG=C.UTF-8; exec "$@"'
Command = str | Sequence[str]


class Host:
    """A command is a list of arguments, or a string for ``sh``. It runs in its user's home directory."""

    def __init__(self, spec: HostSpec, state: Path) -> None:
        self.spec = spec
        self.name = spec.name
        self.address = spec.own_addresses[0]
        self.address6 = spec.address6
        self._state = state
        self.directory = state / "hosts" / spec.name

    def __repr__(self) -> str:
        return f"Host({self.name})"

    @property
    def pid(self) -> int | None:
        """This machine's id for the container's init or for QEMU, while it runs."""
        try:
            pid = int((self.directory / "pid").read_text())
            # Ids are reused, so the process must also be in one of the lab's namespaces.
            namespace = Path(f"/proc/{pid}/ns/net").stat()
            return pid if namespace.st_ino == int((self.directory / "namespace").read_text()) else None
        except (FileNotFoundError, ProcessLookupError):
            return None

    def argv(self, command: Command, user: str = "root") -> list[str]:
        """What to run on this machine so that ``command`` runs on the host, even with the host's network cut."""
        if not (pid := self.pid):
            raise LabError(f"{self.name} is not running: run `larkpool lab up`")
        inner = ["sh", "-c", BECOME, user, "sh", "-c", SETTLE, "sh"]
        inner += ["sh", "-c", command] if isinstance(command, str) else command
        if self.spec.guest:
            return ["ssh", "-F", f"{self._state}/ssh_config", management_addresses(self.spec)[1], shlex.join(inner)]
        return ["nsenter", f"--target={pid}", "--all", "env", "-i", f"PATH={PATH}", *inner]

    def run(self, command: Command, *, user: str = "root", **options: Any) -> subprocess.CompletedProcess[str]:
        """Options: ``input``, ``timeout`` (300 s) and ``check`` (a failure raises LabError with the output)."""
        return run(self.argv(command, user), label=f"{user}@{self.name}: {command}", **options)

    def out(self, command: Command, **options: Any) -> str:
        return self.run(command, **options).stdout.strip()

    def ok(self, command: Command, **options: Any) -> bool:
        return self.run(command, check=False, **options).returncode == 0

    def write(self, path: str, text: str, *, mode: str = "644", user: str = "root") -> None:
        script = 'mkdir -p "$(dirname "$1")" && cat >"$1" && chmod "$2" "$1"'
        self.run(["sh", "-c", script, "sh", path, mode], input=text, user=user)

    def submit(self, script: str, *, user: str = "user1", files: dict[str, str] | None = None, **commands: Any) -> Job:
        """Submit a shell script as one job. ``commands`` are lines of the submit file."""
        return Job.submit(self, script, user, files or {}, commands)

    def wait_booted(self) -> None:
        def booted() -> bool:
            state = self.out("systemctl is-system-running --wait", check=False, timeout=600)
            return state in ("running", "degraded")

        wait_until(booted, f"{self.name} to boot", timeout=600, interval=2 if self.spec.guest else 0.2)

    def wait_reachable(self) -> None:
        """A guest counts as booted before its network is up."""
        login = ["ssh", "-F", f"{self._state}/ssh_config", self.spec.address, "true"]
        wait_until(lambda: run(login, check=False).returncode == 0, f"SSH on {self.name}", timeout=300, interval=2)

    def reboot(self) -> None:
        """Reboot a guest, and wait until it is back."""
        if not self.spec.guest:
            raise LabError(f"{self.name} is a container; only a guest reboots")
        boot_id = "cat /proc/sys/kernel/random/boot_id"
        before = self.out(boot_id)
        self.run("systemctl reboot", check=False)

        def rebooted() -> bool:
            # A shared connection to the old boot would hang until its keep-alive gives up.
            for address in (self.spec.address, management_addresses(self.spec)[1]):
                ssh.close_masters(self._state, address)
            return self.out(boot_id, check=False) not in ("", before)

        wait_until(rebooted, f"{self.name} to reboot", timeout=600, interval=3)
        self.wait_booted()
