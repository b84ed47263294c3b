"""Runs probes side by side, and gives up on those that hang."""

from __future__ import annotations

import hashlib
import json
import os
import subprocess
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_files import Knobs

CONNECT_SECONDS = 5


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


class Survey:
    def __init__(self, questions: Mapping[str, Any], timeout: int) -> None:
        self.questions, self.timeout = questions, timeout
        self.knobs = Knobs()
        self.seen: dict[str, Any] = {}
        """By the probe's name."""
        self.errors: dict[str, str] = {}

    def run(self, *probes: Callable[[Survey], Any]) -> None:
        answers: dict[str, Any] = {}

        def answer(probe: Callable[[Survey], Any]) -> None:
            try:
                answers[probe.__name__] = probe(self)
            except Exception as error:  # The host is broken in some way, and the other probes may tell how.
                answers[probe.__name__] = error

        threads = [threading.Thread(target=answer, args=[probe], daemon=True) for probe in probes]
        for thread in threads:
            thread.start()
        deadline = time.monotonic() + self.timeout + 2 * CONNECT_SECONDS
        for probe, thread in zip(probes, threads):
            thread.join(max(deadline - time.monotonic(), 0))
            found = answers.get(probe.__name__, TimeoutError("no answer in time"))
            if isinstance(found, Exception):
                self.errors[probe.__name__] = str(found) or type(found).__name__
            else:
                self.seen[probe.__name__] = found

    def tool(self, *command: str, **knobs: str) -> tuple[bool, str]:
        """Whether a program succeeded, and its output with any complaint."""
        environment = {**os.environ, **{f"_CONDOR_{knob}": value for knob, value in knobs.items()}}
        try:
            done = subprocess.run(command, env=environment, capture_output=True, errors="replace", timeout=self.timeout)
        except subprocess.TimeoutExpired:
            return False, f"no answer in {self.timeout} s"
        return not done.returncode, done.stdout + (done.stderr if done.returncode else "")
