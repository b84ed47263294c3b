"""Runs condor_schedd only while this host alone has the shared spool.

The master's own lock is a file that expires. Its holder never checks that the file is still its own, so a host that
stalls and comes back goes on beside its successor. This guard holds a lock of the file system for as long as the schedd
lives, and kills the schedd as soon as it can't confirm that lock.
"""

from __future__ import annotations

import fcntl
import os
import signal
import threading
import uuid
from pathlib import Path

from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_guard import (
    Guard,
    ask,
    at_once,
    directory,
    knob,
    open_regular,
    read_regular,
    within,
    words,
)

STATE = "larkpool-failover"
"""A directory in the shared spool."""
NAME_FILE = "name"
AUTHENTICATION = "authentication"


class ScheddGuard(Guard):
    def __init__(self) -> None:
        super().__init__("SCHEDD")
        self._name = knob("SCHEDD_NAME")
        self._state = Path(knob("SPOOL"), STATE)
        self._patience = int(knob("HA_SCHEDD_LOCK_HOLD_TIME")) / 2
        self._claim = f"{uuid.uuid4()} {knob('FULL_HOSTNAME')}\n".encode()
        self._lock = -1

    def obstacle(self) -> str:
        if not (self._state / NAME_FILE).exists():
            return f"{self._state.parent} is not the shared spool: mount it"
        if self._lock < 0:
            with directory(self._state) as state:
                self._lock = open_regular(within(state, "lock"), os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return f"the schedd on {self._holder().decode().partition(' ')[2].strip()} still has the spool"
        os.ftruncate(self._lock, 0)
        self._confirm()
        return ""

    def _holder(self) -> bytes:
        """Opened anew, as only then does NFS look past its cache."""
        with directory(self._state) as state:
            return read_regular(within(state, "lock"))

    def _confirm(self) -> None:
        """NFS refuses a write under a lock that it has given to another."""
        os.pwrite(self._lock, self._claim, 0)
        os.fsync(self._lock)

    def danger(self) -> str:
        # A file server that is gone blocks this thread for good, so another one keeps the time.
        alarm = threading.Timer(self._patience, self._give_up)
        alarm.start()
        try:
            if self._holder() != self._claim:
                return "another host has taken the spool"
            self._confirm()
            return ""
        finally:
            alarm.cancel()

    def _give_up(self) -> None:
        if os.getppid() == self.pid:
            os.kill(self.pid, signal.SIGKILL)
            self.log(f"stopped, as the spool gave no answer in {self._patience:g} s")

    def withdraw_predecessor(self) -> None:
        """A collector keeps one schedd's ads once for each address, and the negotiator would wait on the dead one."""

        def withdraw(collector: str) -> None:
            for command, kind, attribute in (("SCHEDD", "Scheduler", "Name"), ("SUBMITTOR", "Submitter", "ScheddName")):
                ad = f'MyType = "Query"\nTargetType = "{kind}"\nRequirements = TARGET.{attribute} == "{self._name}"\n'
                tool = ["condor_advertise", "-pool", collector, f"INVALIDATE_{command}_ADS"]
                if ask(*tool, seconds=5, given=ad.encode()) is None:
                    return

        at_once(withdraw, words("COLLECTOR_HOST"))


def main() -> None:
    guard = ScheddGuard()
    guard.wait(guard.obstacle)
    guard.withdraw_predecessor()
    guard.become("condor_schedd", guard.danger, signal.SIGKILL)
