"""Makes running daemons act on a change of the pool's `Trust` at once."""

from __future__ import annotations

import contextlib
import os
import signal
import tempfile
from collections.abc import Sequence
from pathlib import Path

from ansible_collections.larkpool.htcondor.plugins.module_utils import sinful
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_pending import Pending
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_service import Service, processes, wait_for
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_tools import CondorError, config_value, run
from ansible_collections.larkpool.htcondor.plugins.module_utils.trust import name_list

_AD_KINDS = {
    "Machine": "STARTD",
    "StartD": "STARTD",
    "Scheduler": "SCHEDD",
    "Submitter": "SUBMITTOR",
    "DaemonMaster": "MASTER",
}
_REVOCATIONS = "SEC_TOKEN_REVOCATION_EXPR"


def collectors(service: Service) -> set[int]:
    """The main one, its children and the brokers."""
    return {p.pid for p in processes() if service.running and p.parent == service.master and "_collec" in p.name}


def own_collector() -> str:
    """Its address. Tools would choose any manager's."""
    return Path(config_value("COLLECTOR_ADDRESS_FILE") or "").read_text().partition("\n")[0]


def machines() -> dict[str, list[str]]:
    """The addresses of each machine in this manager's collector. None if it is down."""
    found: dict[str, list[str]] = {}
    with contextlib.suppress(CondorError, OSError):
        command = ["condor_status", "-pool", own_collector(), "-af:t", "Machine", "MyAddress"]
        for line in (run(*command, "-master") + run(*command, "-schedd")).splitlines():
            machine, _, address = line.partition("\t")
            with contextlib.suppress(ValueError):
                found[machine.lower()] = [sinful.parse(address).host]
    return found


def reconfigure(service: Service) -> None:
    """If one is pending. Returns once the collector has read the revocations."""
    pending = Pending.load(service)
    if not (service.running and pending.reconfig):
        return
    service.reconfig()
    if collectors(service):
        _await_collector()
    pending.reconfig = False
    pending.save(service)


def end_sessions(service: Service) -> None:
    """HTCondor can't forget a session but by a restart. The master starts each collector again, and no job notices."""
    old = collectors(service)
    for pid in old:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGTERM)
    if not wait_for(lambda: len(collectors(service) - old) >= len(old), 180, 0.5):
        raise CondorError("the collectors have not come back from a restart: see MasterLog")
    if old:
        _await_collector()


def withdraw(barred: Sequence[str]) -> bool:
    """Takes these machines' ads out of this manager's collector, where they would be matched for 15 minutes yet."""
    present = machines()
    for ad, kind in _AD_KINDS.items() if present else ():
        with tempfile.NamedTemporaryFile("w") as file:
            file.write(f'MyType = "Query"\nTargetType = "{ad}"\nRequirements = member(Machine, {name_list(barred)})\n')
            file.flush()
            run("condor_advertise", "-pool", own_collector(), f"INVALIDATE_{kind}_ADS", file.name)
    return not present.keys().isdisjoint(barred)


def evict(barred: Sequence[str], check_mode: bool) -> int:
    """Sends this schedd's jobs on these machines back to the queue."""
    there = " || ".join(f'substr(RemoteHost ?: "", -{len(name) + 1}) == "@{name}"' for name in barred)
    jobs = run("condor_q", "-allusers", "-constraint", f"JobStatus == 2 && ({there})", "-af:j", "JobStatus").split()[
        ::2
    ]
    if jobs and not check_mode:
        run("condor_vacate_job", "-fast", *jobs, tolerate="not running|not found")
    return len(jobs)


def _await_collector() -> None:
    wanted = config_value(_REVOCATIONS) or "Not defined"

    def has_read() -> bool:
        try:
            said = run("condor_config_val", "-address", own_collector(), _REVOCATIONS, tolerate="^Not defined")
        except (CondorError, OSError):
            return False
        return (said.strip() or "Not defined") == wanted

    if not wait_for(has_read, 120):
        raise CondorError(
            "the collector has not read its configuration in 2 minutes: see CollectorLog, and run this again"
        )
