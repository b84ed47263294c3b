"""One run of doctor. Each host's task is a process of its own, so they share files in the run's temporary directory."""

from __future__ import annotations

import fcntl
import hashlib
import json
import time
from collections.abc import Callable, Collection, Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ansible import constants
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.doctor.findings import Finding, report

_FORK_SECONDS = 10
"""A host that has not begun by then was skipped."""


class Visit:
    """Belongs to one play. Each ``task`` that examines hosts has records of its own."""

    def __init__(self, play: str, task: str = "") -> None:
        self._directory = Path(constants.DEFAULT_LOCAL_TMP, f"larkpool-doctor-{play}")
        self._directory.mkdir(exist_ok=True)
        self._task = task or self._read("latest") or ""

    def prepare(self, plan: Callable[[], Any], chosen: Collection[str]) -> list[Finding]:
        """Writes the briefs, unless that is done. Returns the inventory's errors."""
        with (self._directory / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if self._read("errors") is None:
                # Imported here because every other task would pay for it.
                from ansible_collections.larkpool.htcondor.plugins.plugin_utils.doctor.briefs import briefs

                made = plan()
                for name, brief in () if made.errors else briefs(made, frozenset(chosen)).items():
                    self._write(f"brief {name}", brief)
                self._write("errors", [asdict(Finding.of_problem(problem)) for problem in made.errors])
        return [Finding(**{**each, "hosts": tuple(each["hosts"])}) for each in self._read("errors")]

    def begin(self, name: str) -> dict[str, Any] | None:
        """The host's brief, if it has one."""
        self._write(f"{self._task} begun {name}", True)
        with (self._directory / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            self._write("latest", self._task)
        return self._read(f"brief {name}")

    def end(self, name: str, record: dict[str, Any]) -> None:
        self._write(f"{self._task} record {name}", record)

    def report(self, names: Iterable[str], patience: float = 0, all_at_once: bool = False) -> dict[str, Any]:
        """With ``patience`` it waits for other hosts that may explain a symptom, if they need no fork that it holds."""
        from ansible_collections.larkpool.htcondor.plugins.plugin_utils.doctor.cases import Ward

        since = time.monotonic()

        def record_of(name: str) -> dict[str, Any] | None:
            if (brief := self._read(f"brief {name}")) is None:
                return None
            while (record := self._read(f"{self._task} record {name}")) is None:
                if not patience:
                    return {"brief": brief, "failure": "Ansible ended its task before it answered"}
                begun = self._read(f"{self._task} begun {name}")
                if time.monotonic() - since > (patience if begun else _FORK_SECONDS * all_at_once):
                    return None
                time.sleep(0.05)
            return {"brief": brief, **record}

        cases = list(filter(None, map(Ward(record_of).case, names)))
        return report((finding for case in cases for finding in case.findings()), len(cases))

    def _path(self, key: str) -> Path:
        return self._directory / hashlib.sha256(key.encode()).hexdigest()

    def _read(self, key: str) -> Any:
        path = self._path(key)
        return json.loads(path.read_bytes()) if path.exists() else None

    def _write(self, key: str, value: object) -> None:
        draft = self._path(key).with_suffix(".new")
        draft.write_text(json.dumps(value))
        draft.replace(self._path(key))
