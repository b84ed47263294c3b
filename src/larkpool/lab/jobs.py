"""HTCondor jobs in the lab, through the access point's own tools."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from larkpool.lab.system import LabError, wait_until

if TYPE_CHECKING:
    from larkpool.lab.host import Host

RUNNING, HELD = 2, 5
# Two daemons that call each other at the same instant both stall for 20 s, which is as long as a tool waits.
_PATIENT = "_CONDOR_TIMEOUT_MULTIPLIER=5"


@dataclass(frozen=True)
class Job:
    host: "Host"
    user: str
    id: str
    directory: str

    @classmethod
    def submit(
        cls, host: "Host", script: str, user: str, files: Mapping[str, str], commands: Mapping[str, Any]
    ) -> "Job":
        directory = host.out('mktemp -d "$HOME/job.XXXXXX"', user=user)
        executable = script if script.startswith("#!") else f"#!/bin/sh\n{script}\n"
        host.write(f"{directory}/job", executable, mode="755", user=user)
        for name, text in files.items():
            host.write(f"{directory}/{name}", text, user=user)
        defaults = {"executable": "job", "output": "out", "error": "err", "log": "log"}
        defaults |= {"should_transfer_files": "yes", "request_memory": "64", "request_disk": "1024"}
        description = "".join(f"{key} = {value}\n" for key, value in {**defaults, **commands}.items()) + "queue\n"
        submitted = host.out(f"cd {directory} && {_PATIENT} condor_submit -terse -", input=description, user=user)
        return cls(host, user, submitted.split()[0], directory)

    def _query(self, *command: str) -> dict[str, Any]:
        argv = ["env", _PATIENT, *command, "-json", self.id]
        ads = json.loads(self.host.out(argv, user=self.user) or "[]")
        return ads[0] if ads else {}

    def ad(self) -> dict[str, Any]:
        """The job's ad, from the queue or else from the history."""
        return self._query("condor_q") or self._query("condor_history", "-limit", "1")

    def _queued(self) -> dict[str, Any]:
        ad = self._query("condor_q")
        if ad.get("JobStatus") == HELD:
            raise LabError(f"job {self.id} is held: {ad.get('HoldReason')}")
        return ad

    def wait_running(self, timeout: float = 180) -> dict[str, Any]:
        """Wait until the job's program has started, and return its ad."""

        def started() -> bool:
            self._queued()
            return "Job executing on host" in self.read("log")

        wait_until(started, f"job {self.id} to start", timeout, interval=0.5)
        return self.ad()

    def wait(self, timeout: float = 300) -> dict[str, Any]:
        """Wait until the job has left the queue, and return its ad from the history. A hold is an error."""
        return wait_until(lambda: None if self._queued() else self.ad(), f"job {self.id} to end", timeout, 0.5)

    def read(self, name: str = "out") -> str:
        """A file of the submit directory: ``out``, ``err``, ``log`` or one that the job sent back."""
        return self.host.run(["cat", f"{self.directory}/{name}"], user=self.user).stdout

    def remove(self) -> None:
        self.host.run(["condor_rm", self.id], user=self.user, check=False)
