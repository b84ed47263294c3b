"""The jobs in a schedd's queue file, so that no change of configuration leaves them where no schedd looks."""

from __future__ import annotations

import time
from collections.abc import Iterable
from pathlib import Path

from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_files import Knobs
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_tools import CondorError

_NEW = b"101"
_DESTROY = b"102"
_SET = b"103"


def fails_over(knobs: Knobs) -> bool:
    """Whether this host shares its schedd with others."""
    return "SCHEDD" in knobs.get("MASTER_HA_LIST", "").upper()


def queued(lines: Iterable[bytes]) -> set[bytes]:
    """The global id of each job, and the id of each cluster that has yet to make its jobs."""
    ads: dict[bytes, bytes] = {}
    for line in lines:
        operation, key, *rest = [*line.rstrip(b"\n").split(b" ", 3), b""]
        if operation == _NEW and key.partition(b".")[0].strip(b"0"):  # cluster 0 holds the header and the users
            ads[key] = b""
        elif operation == _DESTROY:
            ads.pop(key, None)
        elif operation == _SET and key in ads and rest[0] in (b"GlobalJobId", b"JobMaterializeDigestFile"):
            ads[key] = b" ".join([key, *rest])
    return {identity for identity in ads.values() if identity}


def _queued_in(path: str) -> set[bytes]:
    try:
        with open(path, "rb") as file:
            return queued(file)
    except FileNotFoundError:
        return set()


def _is_in_use_elsewhere(knobs: Knobs, runs_schedd: bool) -> bool:
    """The master dates its lock file to when it expires."""
    lock = Path(knobs.get("SPOOL", ""), "SCHEDD.lock")
    return fails_over(knobs) and not runs_schedd and lock.exists() and lock.stat().st_mtime > time.time()


def refuse_to_hide(before: Knobs, new: str, runs_schedd: bool, *, leaves_set: bool = False) -> None:
    """Raises if the queue that ``before`` names has jobs that the file ``new`` lacks.

    A standby that gives up failover hides nothing, as the queue stays with the host that runs it.
    """
    old = before.get("JOB_QUEUE_LOG", "")
    if Path(old).resolve() == Path(new).resolve() or "SCHEDD" not in before.daemons:
        return
    elsewhere = _is_in_use_elsewhere(before, runs_schedd)
    if elsewhere and leaves_set:
        return
    # A copy of a queue that is in use is out of date by the time of the restart.
    if hidden := _queued_in(old) - (set() if runs_schedd or elsewhere else _queued_in(new)):
        raise CondorError(
            f"the queue would move from {old} to {new}, which would hide {len(hidden)} job(s). Let them finish, or stop"
            " HTCondor on every host that uses either spool and copy the old one's content to the new with `cp -a`"
        )
