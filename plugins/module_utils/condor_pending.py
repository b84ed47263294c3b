"""What HTCondor's running daemons have yet to take up. It is written down before the change that causes it."""

from __future__ import annotations

import fcntl
import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path

from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_files import make_directory, write_file
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_service import Service, wait_for
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_tools import CondorError

RECORD = Path("/var/lib/larkpool/pending.json")


@dataclass
class Pending:
    reconfig: bool = False
    knobs: dict[str, str] = field(default_factory=dict)
    """Those that wait for a restart, with the value in use."""
    unknown: bool = False
    """The files were unreadable, so the values in use aren't known."""
    version: str = ""
    """The version of HTCondor that waits to be installed."""
    daemons: list[str] = field(default_factory=list)
    """Those that were running. Once all are gone, whoever restarted them, nothing waits for a restart."""

    @classmethod
    def load(cls, service: Service) -> Pending:
        if not RECORD.exists():
            return cls()
        try:
            pending = cls(**json.loads(RECORD.read_bytes()))
        except (ValueError, TypeError):
            return cls(reconfig=True, unknown=True)
        if not service.running or (pending.daemons and set(pending.daemons).isdisjoint(service.incarnation())):
            return cls(version=pending.version)
        return pending

    def save(self, service: Service) -> None:
        if self.reconfig or self.knobs or self.unknown or self.version:
            self.daemons = service.incarnation()
            make_directory(RECORD.parent)
            write_file(RECORD, json.dumps(asdict(self), indent=1).encode(), 0o600)
        else:
            RECORD.unlink(missing_ok=True)


def lock_host() -> None:
    """Keeps two runs from changing one host at once, until this process ends."""
    if os.geteuid():
        raise CondorError("only root can manage HTCondor: use `become: true`, or -b")
    descriptor = os.open("/run/larkpool-condor.lock", os.O_WRONLY | os.O_CREAT, 0o600)

    def locked() -> bool:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    if not wait_for(locked, 600):
        raise CondorError("another run has been changing HTCondor on this host for 10 minutes: wait for it to end")
