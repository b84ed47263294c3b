"""Brings a host's files, and then its running daemons, to a file set, at the cost of no job."""

from __future__ import annotations

import functools
import re
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from ansible_collections.larkpool.htcondor.plugins.module_utils import guard_programs
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_collector import (
    advertised_brokers,
    confirm,
    is_local,
    is_new_collector,
    pinned_addresses,
)
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_files import (
    CONFIG_DIR,
    HEADER,
    HELD_FILE,
    FileSet,
    Knobs,
    is_site_file,
    write_file,
)
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_pending import Pending
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_restarts import moves_host, unapplied
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_service import (
    Service,
    gate_is_closed,
    has_gate,
    systemctl,
)
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_tools import CondorError
from ansible_collections.larkpool.htcondor.plugins.module_utils.config_syntax import literal
from ansible_collections.larkpool.htcondor.plugins.module_utils.extra_collectors import REPORTING
from ansible_collections.larkpool.htcondor.plugins.module_utils.job_queue_log import fails_over, refuse_to_hide

_RESOURCE = re.compile(r"MACHINE_RESOURCE_(?!INVENTORY_|NAMES$)(\w+)")
_HELD = CONFIG_DIR / HELD_FILE
_HAD_ALONE = [
    "DAEMON_LIST = $(DAEMON_LIST) HAD",
    "HAD_LIST = $(LARKPOOL_OWN_COLLECTOR)",
    "HAD_USE_SHARED_PORT = True",
    "HAD_CONNECTION_TIMEOUT = 2",
    "MASTER_NEGOTIATOR_CONTROLLER = HAD",
    # HAD takes the place of its guard, which the master treats as an upgrade and delays by two minutes.
    "MASTER_NEW_BINARY_DELAY = 2",
]
# They differ each time that the files are read.
_VOLATILE = {"PID", "PPID", "PERIODIC_CHECKPOINT", "CONFIG_ROOT"}


@dataclass
class Outcome:
    changed: bool = False
    needs: str = "nothing"
    action: str = "none"
    restart_pending: list[str] = field(default_factory=list)
    jobs: int = 0
    new_collector: bool = False


class Converger:
    def __init__(self, files: FileSet, check_mode: bool) -> None:
        self.files, self.check_mode = files, check_mode
        self.outcome = Outcome(changed=bool(files.changes))
        self.service = Service()
        self.pending = Pending.load(self.service)
        self.knobs = files.staged()
        self._fresh = "true"
        for address in pinned_addresses(self.knobs):
            if not is_local(address):
                raise CondorError(
                    f"NETWORK_INTERFACE would be {address}, which this host doesn't have:"
                    " set pool_address to the address that the pool should use"
                )
        if files.changes and ("SCHEDD" in self.knobs.daemons or fails_over(self.before)):
            runs_schedd = "schedd" in self.service.daemons()
            refuse_to_hide(self.before, self.knobs["JOB_QUEUE_LOG"], runs_schedd, leaves_set=not fails_over(self.knobs))

    @functools.cached_property
    def before(self) -> Knobs:
        """Of the files that are here now. Empty if HTCondor can't read them."""
        try:
            return FileSet({}).staged() if self.files.changes else self.knobs
        except CondorError:
            return Knobs()

    def overridden(self, ours: Iterable[str]) -> dict[str, str]:
        """The knobs that ``ours`` set and a later file of someone else's sets again, with that file."""
        names = set(ours)
        return {
            knob: source
            for name in names & self.files.changes.keys()
            for knob in Knobs(self.files.changes[name][1] or "")
            if (source := self.knobs.sources.get(knob, name)) not in (*names, "<Default>") and not is_site_file(source)
        }

    def apply(self, start: bool, restart: str, drain: int) -> None:
        service, pending, outcome = self.service, self.pending, self.outcome
        # A reconfig stops a daemon that left DAEMON_LIST, jobs and all. So it stays listed until a restart.
        leaving = sorted({"STARTD", "SCHEDD"} & set(map(str.upper, service.daemons())) - self.knobs.daemons)
        guards = guard_programs.changes({self.knobs.get("HAD", ""), self.knobs.get("SCHEDD", "")})
        outcome.changed |= bool(guards)
        if self.files.changes and service.running:
            self._note_changes()
        reasons = [*pending.knobs, *(["DAEMON_LIST"] if leaving else [])]
        reasons += ["unreadable earlier files"] if pending.unknown else []
        reasons += ["new binaries"] if service.binary_replaced() else []
        outcome.needs = "restart" if reasons else "reconfig" if pending.reconfig else "nothing"
        if not self.check_mode:
            pending.save(service)
            self._hold(leaving, pending.knobs)
            guard_programs.apply(guards)
            self.files.swap()
        if start and not service.enabled:
            outcome.changed = True
            if not self.check_mode:
                systemctl("enable")
        if not service.running:
            self._act("start" if start else "none")
        elif reasons and restart != "never" and not self._jobs(drain if restart == "drain" else None):
            self._act("restart")
        else:
            outcome.restart_pending = reasons
            waiting = bool(reasons or pending.version) and gate_is_closed() and (restart, drain) != ("drain", 0)
            if has_gate() and not waiting and not self.check_mode:
                service.open_gate()
            self._act("reconfig" if pending.reconfig else "none")

    def _note_changes(self) -> None:
        if not (before := self.before):
            self.pending.unknown = self.pending.reconfig = True
            return
        self.pending.knobs = unapplied(self.pending.knobs, before, self.knobs, before.daemons & self.knobs.daemons)
        changed = {knob for knob in {*before, *self.knobs} if before.get(knob) != self.knobs.get(knob)}
        # The daemons may hold an older file than the one that was here, and a knob may be expanded for one daemon only.
        self.pending.reconfig |= bool(changed - _VOLATILE) or any(
            _settings(old) != _settings(new) for old, new in self.files.changes.values()
        )

    def _hold(self, daemons: list[str], knobs: Mapping[str, str]) -> None:
        """Until a restart, keep `daemons` listed and the host where it is, and match nothing to what is withdrawn."""
        lines = [f"DAEMON_LIST = $(DAEMON_LIST) {' '.join(daemons)}"] if daemons else []
        if "STARTD" in daemons:
            # The files no longer hold an execute point's guards.
            lines.append("START = False")
        lines += [f"{knob} = {literal(value)}" for knob, value in knobs.items() if moves_host(knob)]
        if brokers := knobs.get("CCB_ADDRESS"):
            # A reconfig would leave the old brokers, and running jobs know this host by them.
            lines.append(f"CCB_ADDRESS = $(CCB_ADDRESS) {brokers}")
        if knobs.get("MASTER_NEGOTIATOR_CONTROLLER") and "NEGOTIATOR" in self.knobs.daemons:
            # This master leaves the negotiator to HAD for as long as it lives.
            lines += _HAD_ALONE
        for knob in knobs:
            if (resource := _RESOURCE.fullmatch(knob)) and not self.knobs.get(knob):
                lines.append(f"START = ($(START)) && (TARGET.Request{resource[1]} ?: 0) is 0")
        if lines:
            write_file(_HELD, (HEADER + "".join(f"{line}\n" for line in lines)).encode())
        else:
            _HELD.unlink(missing_ok=True)

    def _jobs(self, drain: int | None) -> int:
        if self.check_mode:
            self.outcome.jobs = self.service.jobs() if drain is None else 0
        else:
            self.outcome.jobs = self.service.quiesce(drain)
        return self.outcome.jobs

    def _act(self, action: str) -> None:
        self.outcome.action = action
        self.outcome.changed |= action != "none"
        if self.check_mode or action == "none":
            return
        if action == "reconfig":
            if any(self.before.get(knob) != self.knobs.get(knob) for knob in REPORTING):
                # The ads that came by the old way are still there, and prove nothing of the new one.
                self._fresh = f"DaemonLastReconfigTime >= {int(time.time())}"
            self.service.reconfig()
            self.pending.reconfig = False
        else:
            self._hold([], {})
            if action == "start":
                self.service.open_gate()
            self._fresh = f"DaemonStartTime >= {int(time.time())}"
            getattr(self.service, action)()
            self.pending = Pending(version=self.pending.version)
        self.pending.save(self.service)

    def confirm(self, timeout: int) -> list[str]:
        """Returns warnings."""
        if self.check_mode or not self.service.running:
            return []
        knobs = Knobs()
        knobs.update(self.knobs | self.pending.knobs)  # until a restart, the daemons are where they were
        daemons = {"MASTER"} if self.outcome.restart_pending else {"MASTER", *knobs.daemons}
        warnings = confirm(knobs, daemons, self._fresh, timeout, self.service.reconfig)
        # Daemons that start a moment before their broker advertise no way to reach them for up to ten minutes.
        planned = len(knobs.words("CCB_ADDRESS")) if self.outcome.action in ("start", "restart") else 0
        if planned and advertised_brokers(knobs) < planned and not self._jobs(None):
            self._act("restart")
            warnings = confirm(knobs, daemons, self._fresh, timeout, self.service.reconfig)
        if "COLLECTOR" in knobs.daemons and (collector := self.service.daemons().get("collec")):
            self.outcome.new_collector = is_new_collector(f"{collector.pid} {collector.started}")
        return warnings


def _settings(text: str | None) -> list[str]:
    return [line for line in map(str.strip, (text or "").splitlines()) if line and not line.startswith("#")]
