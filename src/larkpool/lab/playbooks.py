"""Ansible, driven through ansible-runner."""

import contextlib
import json
import os
import shlex
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ansible_collections.larkpool import htcondor

from larkpool.cli import ANSIBLE_NOISE
from larkpool.lab.system import LabError, Progress, run

COLLECTION = Path(next(iter(htcondor.__path__)))
OUTCOMES = {f"runner_on_{outcome}": outcome for outcome in ("ok", "failed", "unreachable")}


@dataclass(frozen=True)
class TaskResult:
    host: str
    task: str
    failed: bool
    result: dict[str, Any]


@dataclass
class Run:
    rc: int = 0
    output: str = ""
    results: list[TaskResult] = field(default_factory=list)

    @property
    def changed(self) -> list[tuple[str, str]]:
        """Host and name of every task that reported a change."""
        return [(each.host, each.task) for each in self.results if each.result.get("changed")]

    def result(self, host: str, task: str = "") -> dict[str, Any]:
        """What the last task with ``task`` in its name returned on a host."""
        for each in reversed(self.results):
            if each.host == host and task in each.task:
                return each.result
        raise LabError(f"no task {task!r} ran on {host}\n{self.output}")


def environment() -> dict[str, str]:
    """Settings that hold wherever Larkpool is installed and whatever the working directory."""
    defaults = {"ANSIBLE_PIPELINING": "true", "ANSIBLE_FORKS": "50", "ANSIBLE_PYTHON_INTERPRETER": "auto_silent"}
    fixed = {
        "PATH": os.pathsep.join((str(Path(sys.executable).parent), os.environ["PATH"])),
        "ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED": "true",
        "ANSIBLE_NOCOLOR": "true",
        "PYTHONWARNINGS": f"ignore:{ANSIBLE_NOISE}",
    }
    return defaults | dict(os.environ) | fixed


def read_hostvars(inventory: Path) -> dict[str, dict[str, Any]]:
    listing = json.loads(run(["ansible-inventory", "--inventory", inventory, "--list"], env=environment()).stdout)
    hostvars = listing.pop("_meta")["hostvars"]
    return {name: hostvars.get(name, {}) for group in listing.values() for name in group.get("hosts", ())}


def connection(state: Path) -> dict[str, Any]:
    """Extra variables. They beat any in the inventory, so rehearsing a real site's never reaches the real site."""
    return {
        "ansible_connection": "ssh",
        "ansible_ssh_args": f"-F {state}/ssh_config",
        **dict.fromkeys(("ansible_ssh_common_args", "ansible_ssh_extra_args"), ""),
        **dict.fromkeys(("ansible_sftp_extra_args", "ansible_scp_extra_args"), ""),
        **dict.fromkeys(("ansible_user", "ansible_ssh_user"), "root"),
        **dict.fromkeys(("ansible_port", "ansible_ssh_port"), 22),
    }


def execute(
    state: Path,
    target: Mapping[str, Any],
    arguments: Sequence[str],
    variables: Mapping[str, Any],
    progress: Progress,
) -> Run:
    """Run a playbook or a module; ``target`` says which, in ansible-runner's words."""
    import ansible_runner  # Slow to import, and `lab exec` doesn't need it.

    outcome = Run()
    interrupted = threading.Event()

    def record(event: dict[str, Any]) -> bool:
        data = event.get("event_data", {})
        if text := event.get("stdout", "").replace("\r\n", "\n"):
            outcome.output += text + "\n"
            if "[WARNING]" in text:
                progress(text[text.index("[WARNING]") :].partition("\n")[0])
        if status := OUTCOMES.get(event["event"]):
            failed = status != "ok" and not data.get("ignore_errors")
            outcome.results.append(TaskResult(data["host"], data["task"], failed, data["res"]))
            word = status if failed else "changed" if data["res"].get("changed") else "ok"
            progress(f"  {data['host']:<10} {word:<8} {data['task']}")
        return False

    with tempfile.TemporaryDirectory(dir=state) as private:
        # In a file, since tests pass secrets too.
        extra = Path(private, "variables.json")
        extra.write_text(json.dumps({**variables, **connection(state)}))
        thread, runner = ansible_runner.run_async(
            private_data_dir=private,
            project_dir=os.getcwd(),
            cmdline=shlex.join([*arguments, f"--extra-vars=@{extra}"]),
            envvars=environment(),
            settings={"pexpect_timeout": 0.2},
            suppress_env_files=True,
            quiet=True,
            event_handler=record,
            cancel_callback=interrupted.is_set,
            **target,
        )
        try:
            # A join that is interrupted takes the thread for ended.
            while thread.is_alive():
                time.sleep(0.02)
        finally:
            interrupted.set()
            thread.join()
            _end_workers(extra)
    outcome.rc = runner.rc
    return outcome


def _end_workers(variables: Path) -> None:
    """Ansible's workers have sessions of their own, so they outlive a run that is cancelled. This file is theirs."""
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if f"\0--extra-vars=@{variables}\0".encode() in (process / "cmdline").read_bytes():
                os.kill(int(process.name), signal.SIGKILL)
